//! Merges aggregates over one table into one query.

use indexmap::IndexSet;
use itertools::Itertools;

use super::Dialect;

/// One value over the rows of a table that pass a filter.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Measure {
    /// The table, with its alias if it has one.
    pub from: String,
    pub filter: Option<String>,
    /// The expression, cut at its aggregate calls.
    pub parts: Vec<Part>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Part {
    Text(String),
    Aggregate(Aggregate),
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Aggregate {
    /// COUNT, SUM, AVG, MIN or MAX.
    pub function: &'static str,
    pub distinct: bool,
    pub argument: String,
    /// Narrows the measure's rows further.
    pub condition: Option<String>,
    /// The one column that `condition` reads, if it has few distinct values and equal ones test alike.
    pub few_values_in: Option<String>,
}

/// One query, and for each measure the column that holds its value.
#[derive(Debug, PartialEq)]
pub struct Fused {
    pub sql: String,
    pub columns: Vec<usize>,
}

/// More grouping columns than this could make nearly as many groups as there are rows.
const MOST_GROUPING_COLUMNS: usize = 6;

impl Aggregate {
    pub fn new(function: &'static str, argument: &str) -> Self {
        Self { function, distinct: false, argument: argument.to_owned(), condition: None, few_values_in: None }
    }

    /// The number of rows for which `condition` is true.
    pub fn count_where(condition: String) -> Self {
        Self { condition: Some(condition), ..Self::new("COUNT", "*") }
    }

    fn spell(&self, filter: Option<&str>, dialect: Dialect) -> String {
        let Self { function, argument, .. } = self;
        let distinct = if self.distinct { "DISTINCT " } else { "" };
        let condition = match (filter, &self.condition) {
            (None, None) => return format!("{function}({distinct}{argument})"),
            (Some(filter), Some(condition)) => format!("({filter}) AND ({condition})"),
            (Some(only), None) => only.to_owned(),
            (None, Some(only)) => only.clone(),
        };
        // MySQL has no FILTER, and Trino works out the argument even for the rows that it leaves out.
        if matches!(dialect, Dialect::MySql | Dialect::Trino) {
            let argument = match *function {
                _ if argument == "*" => "1".to_owned(),
                // An ENUM or a SET is summed by its number, but CASE would give its text.
                "SUM" | "AVG" if dialect == Dialect::MySql => format!("({argument}) + 0"),
                _ => argument.clone(),
            };
            format!("{function}({distinct}CASE WHEN {condition} THEN {argument} END)")
        } else {
            format!("{function}({distinct}{argument}) FILTER (WHERE {condition})")
        }
    }
}

impl Measure {
    pub fn of(from: &str, filter: Option<&str>, aggregate: Aggregate) -> Self {
        Self { from: from.to_owned(), filter: filter.map(Into::into), parts: vec![Part::Aggregate(aggregate)] }
    }

    fn aggregates(&self) -> impl Iterator<Item = &Aggregate> {
        self.parts.iter().filter_map(|part| if let Part::Aggregate(aggregate) = part { Some(aggregate) } else { None })
    }

    /// Whether the filter means the same inside an aggregate as in WHERE, so that other filters can share the scan.
    pub fn filter_can_move(&self, dialect: Dialect) -> bool {
        let Some(filter) = &self.filter else { return true };
        match dialect {
            // In WHERE alone, `IS NULL` also finds zero dates. And CASE can change the type that is ordered or told apart.
            Dialect::MySql => {
                !super::shareable::tests_for_null(filter, dialect)
                    && self.aggregates().all(|it| !it.distinct && !matches!(it.function, "MIN" | "MAX"))
            }
            _ => true,
        }
    }

    /// A plain count can be added up from the counts of groups.
    fn as_count(&self) -> Option<&Aggregate> {
        match &self.parts[..] {
            [Part::Aggregate(count)] if count.function == "COUNT" && !count.distinct => Some(count),
            _ => None,
        }
    }

    fn spell(&self, filter: Option<&str>, dialect: Dialect) -> String {
        let spell = |part: &Part| match part {
            Part::Text(text) => text.clone(),
            Part::Aggregate(aggregate) => aggregate.spell(filter, dialect),
        };
        self.parts.iter().map(spell).collect()
    }
}

/// One query for measures that all have the same `from`.
pub fn fuse(measures: &[&Measure], dialect: Dialect) -> Fused {
    let distinct: IndexSet<&Measure> = measures.iter().copied().collect();
    let columns = measures.iter().filter_map(|measure| distinct.get_index_of(measure)).collect();
    let filters: IndexSet<Option<&str>> = distinct.iter().map(|measure| measure.filter.as_deref()).collect();
    let own_filter = |measure: &Measure| measure.filter.clone().filter(|_| filters.len() > 1);

    let mut rows = distinct.first().map(|measure| measure.from.clone()).unwrap_or_default();
    // With every filter in WHERE, the engine can still use an index instead of reading the whole table.
    match filters.iter().copied().collect::<Option<Vec<&str>>>().as_deref() {
        None => {}
        Some([only]) => rows += &format!(" WHERE {only}"),
        Some(several) => rows += &format!(" WHERE ({})", several.join(") OR (")),
    }

    let sql = by_groups(&distinct, &own_filter, &rows, dialect).unwrap_or_else(|| {
        let values = distinct.iter().map(|measure| measure.spell(own_filter(measure).as_deref(), dialect));
        format!("SELECT {} FROM {rows}", named(values))
    });
    Fused { sql, columns }
}

/// Tests a costly condition once for each distinct value of its column, instead of once for each row.
fn by_groups(
    measures: &IndexSet<&Measure>,
    own_filter: &dyn Fn(&Measure) -> Option<String>,
    rows: &str,
    dialect: Dialect,
) -> Option<String> {
    let mut keys: IndexSet<&str> = IndexSet::new();
    let mut inner = vec!["COUNT(*) AS tallyline_rows".to_owned()];
    let mut outer = Vec::new();
    for measure in measures {
        let filter = own_filter(measure);
        let sum = match measure.as_count() {
            Some(Aggregate { few_values_in: Some(column), condition: Some(condition), .. })
                if filter.is_none() && (keys.len() < MOST_GROUPING_COLUMNS || keys.contains(column.as_str())) =>
            {
                keys.insert(column);
                format!("SUM(CASE WHEN {condition} THEN tallyline_rows END)")
            }
            Some(count) if filter.is_none() && *count == Aggregate::new("COUNT", "*") => {
                "SUM(tallyline_rows)".to_owned()
            }
            Some(count) => {
                let name = format!("tallyline_{}", inner.len());
                inner.push(format!("{} AS {name}", count.spell(filter.as_deref(), dialect)));
                format!("SUM({name})")
            }
            None => return None,
        };
        outer.push(format!("COALESCE({sum}, 0)"));
    }
    let keys = keys.iter().join(", ");
    (!keys.is_empty()).then(|| {
        let groups = format!("SELECT {keys}, {} FROM {rows} GROUP BY {keys}", inner.join(", "));
        format!("SELECT {} FROM ({groups}) AS tallyline_groups", named(outer.into_iter()))
    })
}

fn named(values: impl Iterator<Item = String>) -> String {
    values.enumerate().map(|(index, value)| format!("{value} AS tallyline_value_{index}")).join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sql(measures: &[Measure], dialect: Dialect) -> (String, Vec<usize>) {
        let fused = fuse(&measures.iter().collect_vec(), dialect);
        (fused.sql.replace("tallyline_", ""), fused.columns)
    }

    #[test]
    fn a_common_filter_stays_in_where_and_equal_measures_share_a_column() {
        let sum = Measure::of("t", Some("a OR b"), Aggregate::new("SUM", "n"));
        let nulls = Measure::of("t", Some("a OR b"), Aggregate::count_where("n IS NULL".into()));
        let wanted = "SELECT SUM(n) AS value_0, COUNT(*) FILTER (WHERE n IS NULL) AS value_1 FROM t WHERE a OR b";
        assert_eq!(sql(&[sum.clone(), nulls, sum], Dialect::Postgres), (wanted.to_owned(), vec![0, 1, 0]));
    }

    #[test]
    fn different_filters_move_into_their_aggregates() {
        let measures = [
            Measure::of("t", Some("b <> 0"), Aggregate::new("SUM", "a / b")),
            Measure::of("t", Some("c"), Aggregate::new("COUNT", "*")),
        ];
        assert_eq!(
            sql(&measures, Dialect::MySql).0,
            "SELECT SUM(CASE WHEN b <> 0 THEN (a / b) + 0 END) AS value_0, COUNT(CASE WHEN c THEN 1 END) AS value_1 \
             FROM t WHERE (b <> 0) OR (c)"
        );
    }

    #[test]
    fn a_pattern_is_tested_once_for_each_distinct_value() {
        let pattern = Aggregate { few_values_in: Some("s".into()), ..Aggregate::count_where("s !~ 'x'".into()) };
        let measures = [Measure::of("t", None, pattern), Measure::of("t", None, Aggregate::new("COUNT", "s"))];
        assert_eq!(
            sql(&measures, Dialect::Postgres).0,
            "SELECT COALESCE(SUM(CASE WHEN s !~ 'x' THEN rows END), 0) AS value_0, COALESCE(SUM(1), 0) AS value_1 \
             FROM (SELECT s, COUNT(*) AS rows, COUNT(s) AS 1 FROM t GROUP BY s) AS groups"
        );
    }
}
