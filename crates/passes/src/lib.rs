//! Pass manager, rewriter and passes of surgec.
