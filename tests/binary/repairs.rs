//! The conditions that repairers act on.
