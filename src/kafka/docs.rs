//! Writes the table of requests in `docs/compatibility.md`, and fails if the file differs. The
//! notes are written by hand, in the table, and stay with their keys.

use crate::protocol::{ApiKey, ApiVersionRange};

const HEADER: &str = "| key | request | versions | notes |\n| --- | --- | --- | --- |\n";

/// `OffsetFetch` for `OFFSET_FETCH`.
fn name(key: ApiKey) -> String {
    let capitalised = |word: &str| word[..1].to_owned() + &word[1..].to_lowercase();
    key.to_string().split('_').map(capitalised).collect()
}

fn regenerated(page: &str) -> String {
    let (before, rest) = page.split_once(HEADER).unwrap();
    let (rows, after) = rest.split_once("\n\n").unwrap();
    let row = |range: ApiVersionRange| {
        let start = format!("| {} | ", range.api_key.0);
        let old = rows.lines().find_map(|row| row.strip_prefix(&start));
        let notes = old
            .and_then(|old| old.splitn(3, '|').nth(2))
            .unwrap_or(" |");
        let (name, first, last) = (name(range.api_key), range.min_version, range.max_version);
        format!("{start}{name} | {first}-{last} |{notes}\n")
    };
    let rows = String::from_iter(super::advertised().into_iter().map(row));
    format!("{before}{HEADER}{rows}\n{after}")
}

#[test]
fn the_page_about_acls_says_what_each_request_needs() {
    let (_, table) =
        (include_str!("../../docs/acls.md").split_once("| request | needs |")).unwrap();
    let rows = table.lines().filter_map(|row| row.split('|').nth(1));
    let listed = Vec::from_iter(rows.flat_map(|cell| cell.split(',')).map(str::trim));
    for name in super::advertised().iter().map(|range| name(range.api_key)) {
        assert!(listed.contains(&name.as_str()), "docs/acls.md lacks {name}");
    }
}

#[test]
fn the_page_lists_what_is_advertised() {
    let path = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/compatibility.md");
    let page = std::fs::read_to_string(&path).unwrap();
    if std::env::var_os("CORELANE_UPDATE_DOCS").is_some_and(|value| value == "1") {
        return std::fs::write(&path, regenerated(&page)).unwrap();
    }
    assert!(
        page == regenerated(&page),
        "docs/compatibility.md is stale; run this test with CORELANE_UPDATE_DOCS=1"
    );
}
