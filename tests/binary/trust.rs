//! What another user could have made or changed is not believed.
