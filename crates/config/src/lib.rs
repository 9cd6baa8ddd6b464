//! Layered settings and review guidelines for rlctl.
