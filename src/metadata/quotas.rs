//! The byte rates that users and client ids are held to, and which of them applies to a client.

use imbl::OrdMap;

use super::Record;
use crate::protocol::{choice, message};

choice! {
    /// One half of a [`QuotaEntity`].
    #[derive(Default, Eq, PartialOrd, Ord)]
    pub enum QuotaName {
        /// The quota does not tell these apart: they share it.
        #[default]
        1 => Absent,
        /// Each that has no quota under its name gets this one to itself.
        2 => Default,
        3 => Named(String),
    }
}

message! {
    #[derive(Eq, PartialOrd, Ord)]
    pub struct QuotaEntity {
        user: QuotaName,
        client_id: QuotaName,
    }

    /// In bytes a second, on each broker. 0 stands for none.
    #[derive(Copy)]
    pub struct QuotaRates {
        produce: u64,
        fetch: u64,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Traffic {
    Produce,
    Fetch,
}

/// What a client is held to. Clients for which this is equal draw on one allowance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Quota<'a> {
    pub traffic: Traffic,
    pub bytes_per_second: u64,
    pub user: Option<&'a str>,
    pub client_id: Option<&'a str>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Quotas {
    /// By user, and then by client id.
    rates: ByName<ByName<QuotaRates>>,
    count: usize,
}

/// A map from [`QuotaName`] that can be searched without making one.
#[derive(Clone, Debug, Default, PartialEq)]
struct ByName<T: Clone> {
    named: OrdMap<String, T>,
    default: T,
    absent: T,
}

impl QuotaRates {
    pub fn is_empty(self) -> bool {
        self == Self::default()
    }

    pub fn of(self, traffic: Traffic) -> Option<u64> {
        let rate = match traffic {
            Traffic::Produce => self.produce,
            Traffic::Fetch => self.fetch,
        };
        (rate > 0).then_some(rate)
    }
}

impl Quotas {
    /// The number of entities that have a rate.
    pub fn count(&self) -> usize {
        self.count
    }

    pub fn get(&self, entity: &QuotaEntity) -> QuotaRates {
        let of_user = self.rates.get(&entity.user);
        let rates = of_user.and_then(|it| it.get(&entity.client_id));
        rates.copied().unwrap_or_default()
    }

    pub fn iter(&self) -> impl Iterator<Item = (QuotaEntity, QuotaRates)> {
        self.rates.iter().flat_map(|(user, of_user)| {
            let set = of_user.iter().filter(|(_, rates)| !rates.is_empty());
            set.map(move |(client_id, rates)| {
                let user = user.clone();
                (QuotaEntity { user, client_id }, *rates)
            })
        })
    }

    /// Kafka's precedence: the user decides first, and a name goes before the default.
    pub fn find<'a>(
        &self,
        traffic: Traffic,
        user: &'a str,
        client_id: &'a str,
    ) -> Option<Quota<'a>> {
        self.rates.matches(user).find_map(|(user, of_user)| {
            of_user.matches(client_id).find_map(|(client_id, rates)| {
                Some(Quota {
                    traffic,
                    bytes_per_second: rates.of(traffic)?,
                    user,
                    client_id,
                })
            })
        })
    }

    pub(super) fn to_records(&self) -> impl Iterator<Item = Record> {
        self.iter().map(Record::Quota)
    }

    pub(super) fn replace(&mut self, entity: &QuotaEntity, rates: QuotaRates) {
        self.count += usize::from(!rates.is_empty());
        self.count -= usize::from(!self.get(entity).is_empty());
        let mut of_user = self.rates.get(&entity.user).cloned().unwrap_or_default();
        of_user.put(&entity.client_id, rates);
        self.rates.put(&entity.user, of_user);
    }
}

impl<T: Clone + Default + PartialEq> ByName<T> {
    fn get(&self, name: &QuotaName) -> Option<&T> {
        match name {
            QuotaName::Named(name) => self.named.get(name),
            QuotaName::Default => Some(&self.default),
            QuotaName::Absent => Some(&self.absent),
        }
    }

    fn put(&mut self, name: &QuotaName, value: T) {
        match name {
            QuotaName::Named(name) if value == T::default() => drop(self.named.remove(name)),
            QuotaName::Named(name) => drop(self.named.insert(name.clone(), value)),
            QuotaName::Default => self.default = value,
            QuotaName::Absent => self.absent = value,
        }
    }

    fn iter(&self) -> impl Iterator<Item = (QuotaName, &T)> {
        let named = (self.named.iter()).map(|(name, it)| (QuotaName::Named(name.clone()), it));
        let others = [
            (QuotaName::Absent, &self.absent),
            (QuotaName::Default, &self.default),
        ];
        others.into_iter().chain(named)
    }

    /// The most specific first, each with `name` unless it is shared with other names.
    fn matches<'a>(&self, name: &'a str) -> impl Iterator<Item = (Option<&'a str>, &T)> {
        let own = self.named.get(name).into_iter().chain([&self.default]);
        own.map(move |it| (Some(name), it))
            .chain([(None, &self.absent)])
    }
}

#[cfg(test)]
mod tests {
    use super::QuotaName::{Absent, Default, Named};
    use super::*;

    #[test]
    fn each_level_applies_once_those_before_it_are_gone() {
        let (alice, app) = (|| Named("alice".into()), || Named("app".into()));
        let levels = [
            (alice(), app()),
            (alice(), Default),
            (alice(), Absent),
            (Default, app()),
            (Default, Default),
            (Default, Absent),
            (Absent, app()),
            (Absent, Default),
        ];
        let levels = levels.map(|(user, client_id)| QuotaEntity { user, client_id });
        let mut quotas = Quotas::default();
        for (entity, produce) in levels.iter().zip(1..) {
            quotas.replace(entity, QuotaRates { produce, fetch: 0 });
        }
        assert_eq!((quotas.count(), quotas.iter().count()), (8, 8));
        assert_eq!(quotas.find(Traffic::Fetch, "alice", "app"), None);
        let stranger = quotas.find(Traffic::Produce, "bob", "").unwrap();
        assert_eq!(stranger.bytes_per_second, 5);
        for (entity, bytes_per_second) in levels.iter().zip(1..) {
            let expected = Quota {
                traffic: Traffic::Produce,
                bytes_per_second,
                user: (entity.user != Absent).then_some("alice"),
                client_id: (entity.client_id != Absent).then_some("app"),
            };
            let found = quotas.find(Traffic::Produce, "alice", "app");
            assert_eq!(found, Some(expected));
            quotas.replace(entity, QuotaRates::default());
        }
        assert_eq!(quotas, Quotas::default());
    }
}
