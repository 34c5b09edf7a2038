//! The values that a pod was given reach no output.
