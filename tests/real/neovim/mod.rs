//! The Neovim plugin, in a headless Neovim.

mod editor;
mod relay;

mod commands;
mod findings;
mod link;
mod requests;
