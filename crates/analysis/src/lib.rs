//! Operator table, shape inference, interpreter and cost analyses of surgec.
