//! Real repositories: the worktree is a true copy, and the user's work is never lost.
