//! Examples of what filters mean and of how they are refused. `model_tests` has the random ones.

use super::*;
use crate::types::seed::for_each_seed;

fn matches(filter: &Filter, headers: &[(&str, Option<&str>)]) -> bool {
    filter.matches(headers.iter().map(|(key, value)| Header {
        key: key.as_bytes(),
        value: value.map(str::as_bytes),
    }))
}

#[test]
fn expressions_mean_what_they_do_in_sql() {
    let headers = [
        ("n", Some("1")),
        ("n", Some("10")),
        ("id", Some("9007199254740993")),
        ("price", Some(" 2.50")),
        ("tag", Some("paid")),
        ("content-type", Some("it's")),
        ("flag", Some("True")),
        ("null", None),
        ("größe", Some("NaN")),
    ];
    let truths = [
        "n = 10 and n = 10.0 AND n > 9 AND n = '10' AND n <> '10.0' AND 11L > n",
        "id = 9007199254740993 AND id != 9007199254740992",
        "price BETWEEN 2.5 AND 25e-1 AND price NOT BETWEEN -1 AND+1 AND price < n",
        "TAGS = 'paid' AND tag IN ('a', 'paid') AND tags IS NULL AND tag NOT IN ('Paid')",
        "\"content-type\" = 'it''s' AND flag = TRUE AND \"null\" IS NULL",
        "missing = 1 OR TRUE",
        "NOT (missing = 1 AND FALSE)",
        "FALSE AND FALSE OR TRUE",
        "NOT FALSE AND NOT NOT n IS NOT NULL",
    ];
    let unknowns = [
        "missing = 1",
        "missing <> 'a'",
        "missing NOT IN ('a')",
        "tag > 0",
        "größe = 0",
        "tag = TRUE",
        "\"null\" = ''",
        "missing = 1 OR FALSE",
    ];
    let holds = |text: &str| matches(&Filter::of_expression(text).unwrap(), &headers);
    for text in truths {
        assert!(holds(text) && !holds(&format!("NOT ({text})")), "{text}");
    }
    for text in unknowns {
        assert!(!holds(text) && !holds(&format!("NOT ({text})")), "{text}");
    }
}

#[test]
fn a_list_of_tags_matches_those_exactly() {
    let filter = Filter::of_tags(" paid||on hold || é ").unwrap();
    for (tag, expected) in [
        ("paid", true),
        ("on hold", true),
        ("é", true),
        ("Paid", false),
    ] {
        assert_eq!(matches(&filter, &[("tag", Some(tag))]), expected, "{tag}");
    }
    assert!(!matches(&filter, &[("tag", Some("paid")), ("tag", None)]));
    assert_eq!(filter.tags().unwrap().len(), 3);
    let every = Filter::of_tags("*").unwrap();
    assert!(matches(&every, &[]) && every.tags().is_none());
}

#[test]
fn a_fault_is_named_with_its_position() {
    let deep = format!("{}a = 1{}", "(".repeat(33), ")".repeat(33));
    let (nots, long) = ("NOT ".repeat(2000), format!("a = '{}'", "é".repeat(5000)));
    let expressions = [
        ("", 1, "(the end): expected the name of a header"),
        ("a >", 4, "(the end): expected the name"),
        ("é = 1 b", 7, "(\"b\"): expected AND, OR or the end"),
        ("a = 1 && b = 2", 7, "expected AND or OR"),
        ("a == 1", 4, "expected the name"),
        ("(a = 1", 7, "expected AND, OR or )"),
        ("a = 'x", 5, "never closed"),
        ("a = \"x\"", 5, "single quotes"),
        ("a = NULL", 5, "IS NULL"),
        ("a > 'x'", 5, "only numbers"),
        ("1 = 'x'", 5, "different types"),
        ("a = 1x", 5, "not a number"),
        ("a = 1e999", 5, "not a number"),
        ("trace-id = 1", 6, "double quotes"),
        ("a LIKE 'x%'", 3, "expected =, <>"),
        ("a NOT = 1", 7, "BETWEEN or IN"),
        ("a IN ()", 7, "expected the name"),
        ("a IS 1", 6, "expected NULL"),
        ("a BETWEEN 1 OR 2", 13, "expected AND"),
        ("a = \u{1b}[2J", 5, "\\u{1b}[2J"),
        (&deep, 33, "nested 32 deep"),
        (&nots, 129, "nested 32 deep"),
        (&long, 4099, "8192 bytes"),
    ];
    let lists = [
        ("a || || b", 6, "expected a tag"),
        ("a ||", 5, "expected a tag"),
        ("a | b", 3, "|| between"),
        ("a || *", 6, "alone"),
    ];
    let expressions = expressions.map(|case| (Filter::of_expression(case.0), case));
    let lists = lists.map(|case| (Filter::of_tags(case.0), case));
    for (parsed, (text, position, words)) in expressions.into_iter().chain(lists) {
        let error = parsed.unwrap_err();
        assert_eq!(error.position, position, "{text}: {error}");
        assert!(error.to_string().contains(words), "{text}: {error}");
    }
    Filter::of_expression(&deep[1..deep.len() - 1]).unwrap();
}

#[test]
fn any_text_is_parsed_or_refused() {
    let pieces =
        Vec::from_iter("a TAGS é ' \" ( ) , = < ! - 1 . e NOT IN IS NULL OR | *".split(' '));
    for_each_seed(5000, |seed| {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let piece = |_| [rng.choice(&pieces).unwrap(), &" "[..rng.usize(..2)]].concat();
        let text = String::from_iter((0..seed % 12).map(piece));
        for parsed in [Filter::of_expression(&text), Filter::of_tags(&text)] {
            match parsed {
                Ok(filter) => drop(matches(&filter, &[("a", Some("1"))])),
                Err(error) => assert!(error.position <= text.chars().count() + 1),
            }
        }
    });
}
