//! A typed client for the rlctl daemon.
