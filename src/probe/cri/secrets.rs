//! Finds out what a pod was given from Secrets, so that its words can be masked.
