use std::sync::{Mutex, MutexGuard, PoisonError};

/// A job that panics must not take with it all who share its lock.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
