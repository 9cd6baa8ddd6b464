//! Prompts, answer schemas and agent adapters for rlctl.
