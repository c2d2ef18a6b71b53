//! A datastore's complaint can quote cells, hosts and users, even about a query that was only planned.

/// What engines say, in lower case, and what the model is told in its place. The first that fits is taken.
const MEANINGS: [(&[&str], &str); 9] = [
    (&["ambiguous", "spell it exactly"], "a name is ambiguous"),
    (&["group by", "misuse of aggregate", "aggregate function", "group function"], "the grouping is wrong"),
    (&["invalid input", "operator does not", "cannot coerce", "cannot cast", "cannot apply"], "the types don't fit"),
    (&["syntax", "parsererror", "expected:", "mismatched input"], "the syntax is wrong"),
    (&["no such function", "invalid function", "function "], "there is no such function for these arguments"),
    (&["no such column", "unknown column", "no field named", "no column", "column \"", "column '"], NO_COLUMN),
    (&["no such table", "no table", "relation \"", "table '", "from-clause"], "there is no such table"),
    (&["denied"], "access is denied"),
    (&["column "], NO_COLUMN),
];

const NO_COLUMN: &str = "there is no such column, or its type doesn't suit";

/// The complaint in our own words. They name what is at fault only if the model's `answer` has that name.
pub fn without_data(complaint: &str, answer: &str) -> String {
    let lower = complaint.to_lowercase();
    let known = MEANINGS.iter().find(|(signs, _)| signs.iter().any(|sign| lower.contains(sign)));
    let Some((_, meaning)) = known else { return "the datastore refused this".to_owned() };
    let is_apart = |letter: char| !letter.is_alphanumeric() && letter != '_';
    let quoted = lower.split(['"', '\'', '`']).nth(1);
    let called = || lower.split_once('(').map(|(before, _)| before);
    let subject = quoted.or_else(called).unwrap_or(&lower).rsplit(is_apart).find(|word| !word.is_empty());
    match answer.split(is_apart).find(|word| Some(word.to_lowercase().as_str()) == subject) {
        Some(name) => format!("{meaning}: see `{name}`"),
        None => (*meaning).to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_models_own_words_go_back_to_it() {
        let answer = "SELECT o.Totl, foo(1) FROM ordrs o";
        for (complaint, told) in [
            ("no such column: o.Totl", "there is no such column, or its type doesn't suit: see `Totl`"),
            ("column o.totl does not exist", "there is no such column, or its type doesn't suit"),
            ("Table 'private.ordrs' doesn't exist", "there is no such table: see `ordrs`"),
            ("function foo(integer) does not exist", "there is no such function for these arguments: see `foo`"),
            ("invalid input syntax for type integer: \"Ada Heron\"", "the types don't fit"),
            ("Access denied for user 'app'@'db.internal'", "access is denied"),
            ("line 3 has Ada Heron", "the datastore refused this"),
        ] {
            assert_eq!(without_data(complaint, answer), told);
        }
    }
}
