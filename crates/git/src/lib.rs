//! The one place where rlctl builds git commands.
