//! Lends the buffer of a direct read to any thread as `Bytes`, without copying it.
//!
//! glommio's buffers must be dropped by the thread that made them. So the buffer stays in that
//! thread's table, the borrower gets only its address, and the key comes home when the last
//! `Bytes` is dropped.

#![allow(unsafe_code)]

use std::cell::{OnceCell, RefCell};
use std::mem::ManuallyDrop;

use bytes::Bytes;
use futures_channel::mpsc;
use futures_lite::StreamExt;
use glommio::io::ReadResult;
use slab::Slab;

thread_local! {
    /// Never dropped: a borrower may outlive this thread.
    static LENT: ManuallyDrop<RefCell<Slab<ReadResult>>> = ManuallyDrop::default();
    static HOME: OnceCell<mpsc::UnboundedSender<usize>> = const { OnceCell::new() };
}

struct Loan {
    bytes: *const [u8],
    key: usize,
    home: mpsc::UnboundedSender<usize>,
}

// SAFETY: a loan only reads its bytes, which nobody changes after the read has completed, and it
// touches nothing else of the lending thread's.
unsafe impl Send for Loan {}

impl AsRef<[u8]> for Loan {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: the bytes are on the heap, owned by the entry `key` of the lender's table, and
        // that entry is removed only after this loan has been dropped.
        unsafe { &*self.bytes }
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        // Fails only if the lender has ended, and then the buffer is leaked.
        let _ = self.home.unbounded_send(self.key);
    }
}

pub fn lend(result: ReadResult) -> Bytes {
    let bytes: *const [u8] = &*result;
    let key = LENT.with(|lent| lent.borrow_mut().insert(result));
    let home = HOME.with(|home| home.get().cloned());
    let home = home.expect("an executor takes back loans from its start");
    Bytes::from_owner(Loan { bytes, key, home })
}

pub fn start_taking_back_loans() {
    let (home, mut returned) = mpsc::unbounded();
    HOME.with(|cell| cell.set(home))
        .expect("a thread has one executor");
    crate::runtime::spawn(async move {
        while let Some(key) = returned.next().await {
            let _buffer = LENT.with(|lent| lent.borrow_mut().remove(key));
        }
    });
}
