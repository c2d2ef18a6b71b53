//! YAML's `>`, and text without quotes, join lines. A comment in SQL or a script then takes in the code after it.

/// Bounds the work on a text of nothing but dashes.
const MOST_MARKS: usize = 1_000;

/// How a comment can start in the value of this key, if that is code. A Template's parameter may have any name.
pub fn comment_marks(key: &str, value: &str) -> &'static [&'static str] {
    let is_query = || ["SELECT ", "select ", "WITH ", "with "].iter().any(|start| value.starts_with(start));
    match key {
        "script" => &["//"],
        "description" | "anomalyDescription" => &[],
        _ if matches!(key, "sql" | "filter" | "aggregation") || is_query() => &["--", "# "],
        _ => &[],
    }
}

/// Whether a comment in `code` runs on past the end of its line in `source`, which is the file from the key on.
pub fn hides_code(code: &str, source: &str, mark: &str) -> bool {
    let mut written = source.match_indices(mark).take(MOST_MARKS).filter_map(|(at, _)| source[at..].lines().next());
    code.lines().any(|line| {
        let mut is_comment = false;
        line.match_indices(mark).zip(&mut written).any(|((at, _), own_line)| {
            is_comment |= ['\'', '"'].iter().all(|quote| line[..at].matches(*quote).count() % 2 == 0);
            let joined = line[at..].strip_prefix(own_line.trim_end()).unwrap_or_default().trim_start();
            is_comment && !joined.is_empty() && !joined.starts_with(mark)
        })
    })
}
