mod behaviour;
mod scene;
mod screens;
