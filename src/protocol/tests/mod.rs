//! Tests of the codec as a whole.

mod hostile;
mod layout;
mod oracle;
