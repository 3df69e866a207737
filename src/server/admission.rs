//! Counts the open connections, in all and by address, and says whether another may open.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard};

use crate::config::ConnectionLimits;

/// Connections beyond the limits that may be open at once, for what brokers ask of each other.
const ON_TRIAL_MAX: usize = 16;

/// Its lock is taken only when a connection opens or closes.
#[derive(Clone)]
pub struct Admission(Arc<Mutex<Open>>);

struct Open {
    /// Without this limit, connections would take the files that storage needs.
    files_max: usize,
    in_all: usize,
    on_trial: usize,
    by_address: BTreeMap<IpAddr, usize>,
}

/// Held for as long as a connection is open.
pub struct Place {
    admission: Admission,
    /// `None` for a place on trial, which counts against no address.
    address: Option<IpAddr>,
}

impl Admission {
    pub fn new(files_max: usize) -> Self {
        Self(Arc::new(Mutex::new(Open {
            files_max,
            in_all: 0,
            on_trial: 0,
            by_address: BTreeMap::new(),
        })))
    }

    /// The error names what would have to be raised.
    pub fn admit(&self, address: IpAddr, limits: &ConnectionLimits) -> Result<Place, &'static str> {
        let mut open = self.open();
        if open.in_all >= limits.in_all.min(open.files_max) {
            return Err("max.connections or the limit on open files");
        }
        if open.by_address.get(&address).copied().unwrap_or(0) >= limits.of_address(address) {
            return Err("max.connections.per.ip");
        }
        open.in_all += 1;
        *open.by_address.entry(address).or_default() += 1;
        Ok(Place {
            admission: self.clone(),
            address: Some(address),
        })
    }

    /// A place beyond the limits, so that clients cannot keep other brokers out.
    pub fn admit_on_trial(&self) -> Option<Place> {
        let mut open = self.open();
        (open.on_trial < ON_TRIAL_MAX).then(|| {
            open.on_trial += 1;
            Place {
                admission: self.clone(),
                address: None,
            }
        })
    }

    fn open(&self) -> MutexGuard<'_, Open> {
        self.0.lock().expect("a panic ends the process")
    }
}

impl Place {
    /// Its connection may send only what brokers send, and is soon closed unless it replicates.
    pub fn is_on_trial(&self) -> bool {
        self.address.is_none()
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut open = self.admission.open();
        let Some(address) = self.address else {
            open.on_trial -= 1;
            return;
        };
        open.in_all -= 1;
        match open.by_address.get_mut(&address) {
            Some(count @ 2..) => *count -= 1,
            _ => drop(open.by_address.remove(&address)),
        }
    }
}
