//! `ssl.principal.mapping.rules`: from the subject of a certificate to a user's name.

use regex::{Captures, Regex};

use super::syntax::Parsed;

pub const RULES: Parsed<PrincipalRules> = Parsed(
    PrincipalRules::parse,
    "a list with commas, each DEFAULT or RULE:PATTERN/REPLACEMENT/, perhaps followed by L or U; \
     a pattern cannot look around or refer back",
);

#[derive(Clone, Debug)]
pub struct PrincipalRules {
    text: String,
    rules: Vec<Rule>,
}

#[derive(Clone, Debug)]
enum Rule {
    Default,
    Replace {
        /// The pattern, anchored at both ends.
        whole: Regex,
        pattern: Regex,
        replacement: String,
        change_case: fn(&str) -> String,
    },
}

impl PrincipalRules {
    fn parse(text: &str) -> Option<Self> {
        let (mut rules, mut rest) = (Vec::new(), text);
        while !rest.is_empty() {
            let (rule, after) = Rule::parse(rest)?;
            rules.push(rule);
            rest = match after.trim_start() {
                "" => "",
                more => more.strip_prefix(',')?.trim_start(),
            };
        }
        let text = text.into();
        (!rules.is_empty()).then_some(Self { text, rules })
    }

    /// `None` if no rule matches.
    pub fn apply(&self, subject: &str) -> Option<String> {
        self.rules.iter().find_map(|rule| rule.apply(subject))
    }
}

impl PartialEq for PrincipalRules {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Rule {
    /// Also gives what follows the rule.
    fn parse(text: &str) -> Option<(Self, &str)> {
        if let Some(rest) = text.strip_prefix("DEFAULT") {
            return Some((Self::Default, rest));
        }
        let (pattern, rest) = until_slash(text.strip_prefix("RULE:")?)?;
        let (replacement, rest) = until_slash(rest)?;
        let (change_case, rest): (fn(&str) -> String, _) = match rest.split_at_checked(1) {
            Some(("L", rest)) => (str::to_lowercase, rest),
            Some(("U", rest)) => (str::to_uppercase, rest),
            _ => (str::to_owned, rest),
        };
        let rule = Self::Replace {
            whole: Regex::new(&format!(r"\A(?:{pattern})\z")).ok()?,
            pattern: Regex::new(pattern).ok()?,
            replacement: replacement.into(),
            change_case,
        };
        Some((rule, rest))
    }

    fn apply(&self, subject: &str) -> Option<String> {
        match self {
            Self::Default => Some(subject.into()),
            Self::Replace {
                whole,
                pattern,
                replacement,
                change_case,
            } => whole.is_match(subject).then(|| {
                let expand = |groups: &Captures<'_>| expand(replacement, groups);
                change_case(&pattern.replace_all(subject, expand))
            }),
        }
    }
}

/// Splits at the first slash that no backslash escapes.
fn until_slash(text: &str) -> Option<(&str, &str)> {
    let mut is_escaped = false;
    text.split_once(|c| {
        let ends = c == '/' && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        ends
    })
}

/// In Java's syntax, where `$1a` is a group and a letter, and a backslash escapes.
fn expand(mut replacement: &str, groups: &Captures<'_>) -> String {
    let mut expanded = String::new();
    loop {
        let mut characters = replacement.chars();
        match (characters.next(), reference(characters.as_str(), groups)) {
            (None, _) => return expanded,
            (Some('$'), Some((group, rest))) => {
                expanded.push_str(group);
                characters = rest.chars();
            }
            (Some('\\'), _) => expanded.extend(characters.next()),
            (Some(other), _) => expanded.push(other),
        }
        replacement = characters.as_str();
    }
}

/// The group that `text` begins by naming, with as many digits as make an existing one, and the rest.
fn reference<'a, 'b>(text: &'a str, groups: &Captures<'b>) -> Option<(&'b str, &'a str)> {
    if let Some((name, rest)) = text.strip_prefix('{').and_then(|it| it.split_once('}')) {
        return Some((groups.name(name).map_or("", |it| it.as_str()), rest));
    }
    let digits = text.bytes().take_while(u8::is_ascii_digit).count();
    (1..=digits).rev().find_map(|digits| {
        let index = (text[..digits].parse().ok()).filter(|&index| index < groups.len())?;
        let group = groups.get(index).map_or("", |it| it.as_str());
        Some((group, &text[digits..]))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_rule_that_matches_the_whole_subject_gives_the_name() {
        let cases = [
            ("DEFAULT", "CN=a,O=b", Some("CN=a,O=b")),
            ("RULE:^CN=(.*?),OU=s.*$/$1/", "CN=Al,OU=s,O=b", Some("Al")),
            ("RULE:CN=(.*),O=(.*)/$1@$2x/L", "CN=Al,O=B", Some("al@bx")),
            (
                "RULE:CN=a/x/, RULE:CN=(.*)/$1/U ,DEFAULT",
                "CN=ab",
                Some("AB"),
            ),
            (
                r"RULE:CN=(\w{1,2})\/(?<z>.)/${z}\/$10\$/",
                "CN=a/b",
                Some("b/a0$"),
            ),
            ("RULE:CN=(.*)/$1$4/", "CN=a", Some("a$4")),
            ("RULE:CN=a/x/", "CN=a,O=b", None),
            ("RULE:CN=a|O=b/x/", "CN=a,O=b", None),
        ];
        for (rules, subject, name) in cases {
            let rules = PrincipalRules::parse(rules).expect(rules);
            assert_eq!(rules.apply(subject).as_deref(), name, "{}", rules.text);
        }
    }

    #[test]
    fn a_rule_that_could_be_misread_is_refused() {
        let rules = [
            "",
            "default",
            "DEFAULT DEFAULT",
            "RULE:a/b",
            "RULE:a/b/X",
            "RULE:a/b/é",
            "RULE:(/b/",
            "RULE:a)|(b/c/",
            "RULE:(?!a)b/c/",
        ];
        for rules in rules {
            assert_eq!(PrincipalRules::parse(rules), None, "{rules}");
        }
    }
}
