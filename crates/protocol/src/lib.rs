//! Wire types and the JSON-RPC interface of the rlctl daemon.
