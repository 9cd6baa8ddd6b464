//! The rlctl daemon: RPC server, supervisor and one actor per loop.
