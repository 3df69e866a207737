//! All ACLs, indexed by the resources that they name and by their principals.

use std::sync::Arc;

use imbl::OrdMap;

use super::acl::{Acl, AclFilter, NameRule, PatternType, ResourceType, USER_PREFIX, WILDCARD};
use crate::config::{ACLS_MAX, ACLS_TEXT_BYTES_MAX};

/// A clone costs one reference count, and never sees later changes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Acls(Arc<Index>);

#[derive(Clone, Debug, Default, PartialEq)]
struct Index {
    /// For each type of resource, by name.
    literal: [Shelf; ResourceType::VALUES.len()],
    prefixed: [Shelf; ResourceType::VALUES.len()],
    by_principal: Shelf,
    count: usize,
    text_bytes: usize,
}

/// Each list is sorted, and none is empty.
#[derive(Clone, Debug, Default, PartialEq)]
struct Shelf(OrdMap<Arc<str>, Arc<Vec<Arc<Acl>>>>);

/// The ACLs that have one pattern.
#[derive(Clone, Copy)]
pub struct PatternAcls<'a>(&'a [Arc<Acl>]);

impl Acls {
    pub fn count(&self) -> usize {
        self.0.count
    }

    /// Those of one pattern come together.
    pub fn iter(&self) -> impl Iterator<Item = &Arc<Acl>> {
        let shelves = self.0.literal.iter().chain(&self.0.prefixed);
        shelves.flat_map(|shelf| shelf.0.values().flat_map(|list| list.iter()))
    }

    pub fn contains(&self, acl: &Acl) -> bool {
        let list = self.0.by_principal.get(&acl.principal);
        list.binary_search_by(|it| Acl::cmp(it, acl)).is_ok()
    }

    pub fn has_room_for(&self, acl: &Acl) -> bool {
        self.0.count < ACLS_MAX && self.0.text_bytes + acl.text_bytes() <= ACLS_TEXT_BYTES_MAX
    }

    /// True only if the two are equal, and always if one is an unchanged clone of the other.
    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.count() + other.count() == 0
    }

    pub fn of_principal(&self, principal: &str) -> &[Arc<Acl>] {
        self.0.by_principal.get(principal)
    }

    /// The ACLs that apply to a resource: by its name, by the wildcard and by each of its prefixes.
    pub fn on<'a>(
        &'a self,
        resource_type: ResourceType,
        name: &str,
    ) -> impl Iterator<Item = PatternAcls<'a>> {
        let literal = &self.0.literal[place(resource_type)];
        let own = (name != WILDCARD).then(|| literal.get(name));
        let lists = own.into_iter().chain([literal.get(WILDCARD)]);
        let lists = lists.filter(|list| !list.is_empty()).map(PatternAcls);
        lists.chain(self.on_prefixes(resource_type, name))
    }

    /// Each search finds a prefix or rules some out, so most of the other prefixes cost nothing.
    pub fn on_prefixes<'a>(
        &'a self,
        resource_type: ResourceType,
        mut name: &str,
    ) -> impl Iterator<Item = PatternAcls<'a>> {
        let prefixed = &self.0.prefixed[place(resource_type)].0;
        std::iter::from_fn(move || {
            while !name.is_empty() {
                let (nearest, list) = prefixed.get_prev(name)?;
                let pairs = nearest.bytes().zip(name.bytes());
                let shared = pairs.take_while(|(one, other)| one == other).count();
                let is_prefix = shared == nearest.len();
                name = &name[..name.floor_char_boundary(shared.saturating_sub(is_prefix.into()))];
                if is_prefix {
                    return Some(PatternAcls(list));
                }
            }
            None
        })
    }

    /// Includes every ACL that `filter` selects, once; and few others, if it names a resource or a
    /// principal.
    pub fn candidates<'a>(
        &'a self,
        filter: &'a AclFilter,
    ) -> Box<dyn Iterator<Item = &'a Arc<Acl>> + 'a> {
        let types = ResourceType::VALUES.iter().copied();
        match (&filter.name, &filter.principal) {
            (Some(name), _) if filter.name_rule == NameRule::Match => {
                Box::new(types.flat_map(|it| self.on(it, name)).flat_map(|it| it.0))
            }
            (Some(name), principal) => {
                let shelves = self.0.literal.iter().chain(&self.0.prefixed);
                Box::new(shelves.flat_map(move |shelf| match principal {
                    Some(principal) => run(shelf.get(name), |it| it.cmp(principal)),
                    None => shelf.get(name),
                }))
            }
            (None, Some(principal)) => Box::new(self.of_principal(principal).iter()),
            (None, None) => Box::new(self.iter()),
        }
    }

    /// Does nothing if it is there already.
    pub fn insert(&mut self, acl: &Arc<Acl>) {
        if !self.contains(acl) {
            let index = Arc::make_mut(&mut self.0);
            index.shelf_of(acl).insert(&acl.name, acl);
            index.by_principal.insert(&acl.principal, acl);
            index.count += 1;
            index.text_bytes += acl.text_bytes();
        }
    }

    /// Does nothing if it is not there.
    pub fn remove(&mut self, acl: &Acl) {
        if self.contains(acl) {
            let index = Arc::make_mut(&mut self.0);
            index.shelf_of(acl).remove(&acl.name, acl);
            index.by_principal.remove(&acl.principal, acl);
            index.count -= 1;
            index.text_bytes -= acl.text_bytes();
        }
    }
}

impl<'a> PatternAcls<'a> {
    /// Those for the user with this name, and those for all users.
    pub fn for_user(self, name: &str) -> impl Iterator<Item = &'a Acl> + use<'a> {
        let of = |name: &str| {
            run(self.0, |principal| {
                match principal.strip_prefix(USER_PREFIX) {
                    Some(user) => user.cmp(name),
                    None => principal.cmp(USER_PREFIX),
                }
            })
        };
        of(name).iter().chain(of(WILDCARD)).map(Arc::as_ref)
    }
}

/// The part of a sorted list whose principals compare as equal.
fn run(list: &[Arc<Acl>], compare: impl Fn(&str) -> std::cmp::Ordering) -> &[Arc<Acl>] {
    let rest = &list[list.partition_point(|it| compare(&it.principal).is_lt())..];
    let length = rest.iter().take_while(|it| compare(&it.principal).is_eq());
    &rest[..length.count()]
}

fn place(resource_type: ResourceType) -> usize {
    resource_type as usize
}

impl Index {
    fn shelf_of(&mut self, acl: &Acl) -> &mut Shelf {
        match acl.pattern_type {
            PatternType::Literal => &mut self.literal[place(acl.resource_type)],
            PatternType::Prefixed => &mut self.prefixed[place(acl.resource_type)],
        }
    }
}

impl Shelf {
    fn get(&self, key: &str) -> &[Arc<Acl>] {
        self.0.get(key).map_or(&[], |list| list)
    }

    fn insert(&mut self, key: &str, acl: &Arc<Acl>) {
        let list = Arc::make_mut(self.0.entry(key.into()).or_default());
        list.insert(list.partition_point(|it| it < acl), acl.clone());
    }

    fn remove(&mut self, key: &str, acl: &Acl) {
        let list = Arc::make_mut(self.0.get_mut(key).expect("both indexes have each ACL"));
        list.remove(list.partition_point(|it| **it < *acl));
        if list.is_empty() {
            self.0.remove(key);
        }
    }
}
