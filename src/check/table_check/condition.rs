//! The condition under which a row breaks a rule, whatever the column's type and collation.

use itertools::Itertools;
use jiff::tz::TimeZone;

use super::comparable::{Comparable, type_of};
use crate::check::prepared::Obstacle;
use crate::datastore::{Column, ColumnKind, Table};
use crate::sql::Dialect;
use crate::sql::pattern::Pattern;
use crate::sql::shareable::is_plain_condition;
use crate::value::{Value, ValueType, floats_around, parse_number};

/// A row rule in SQL.
pub struct Test {
    /// True of exactly the rows that break the rule.
    pub breach: String,
    /// The column that must not be NULL for a row to be in scope.
    pub scope: Option<String>,
    pub description: String,
    /// Only then can it join a shared scan.
    pub reads_only_its_row: bool,
    /// A column with so few distinct values that the test is best made once for each.
    pub few_values_in: Option<String>,
    /// The column whose spelling is tested, which the failing rows then show.
    pub spelling_of: Option<String>,
}

pub struct Conditions<'a> {
    pub dialect: Dialect,
    pub zone: &'a TimeZone,
    /// A JSON pointer to the rule.
    pub at: &'a str,
}

impl Conditions<'_> {
    pub fn quote(&self, column: &Column) -> String {
        self.dialect.quote(&column.name)
    }

    /// `name` is how the query calls the column.
    pub fn readable(&self, column: &Column, name: &str) -> String {
        self.dialect.readable(name, &column.type_name)
    }

    /// The opposite of `IS NULL`. Of a record, `IS NOT NULL` would ask that no field is NULL.
    pub fn is_present(&self, column: &Column, name: &str) -> String {
        if column.is_structured { format!("NOT ({name} IS NULL)") } else { format!("{name} IS NOT NULL") }
    }

    fn about(&self, column: &Column, breach: String, description: &str) -> Test {
        let description = format!("`{}` {description}", column.name);
        Test {
            breach,
            scope: Some(self.quote(column)),
            description,
            reads_only_its_row: true,
            few_values_in: None,
            spelling_of: None,
        }
    }

    /// A file's `13/07/2031` is a date, whose text would else be `2031-07-13`.
    fn spelling(&self, column: &Column) -> String {
        self.readable(column, &self.dialect.quote(column.as_written.as_ref().unwrap_or(&column.name)))
    }

    fn about_spelling(&self, column: &Column, breach: String, description: &str) -> Test {
        Test { spelling_of: Some(column.name.clone()), ..self.about(column, breach, description) }
    }

    /// For a test that is costly enough to make once for each distinct value.
    fn per_value(&self, column: &Column, test: Test) -> Test {
        Test { few_values_in: (column.has_few_values && column.compares_exactly).then(|| self.quote(column)), ..test }
    }

    pub fn not_null(&self, column: &Column) -> Test {
        Test { scope: None, ..self.about(column, format!("{} IS NULL", self.quote(column)), "is NULL") }
    }

    pub fn expression(&self, sql: &str) -> Test {
        Test {
            breach: self.dialect.is_not(sql, true),
            scope: None,
            description: format!("`{}` is not true", sql.split_whitespace().join(" ")),
            reads_only_its_row: is_plain_condition(sql, self.dialect),
            few_values_in: None,
            spelling_of: None,
        }
    }

    pub fn range(&self, column: &Column, bounds: [Option<Value>; 2]) -> Result<Test, Obstacle> {
        // The nearest float may lie outside the range.
        let inward = |(bound, side): (&Option<Value>, usize)| {
            let bound = bound.as_ref()?;
            Some(floats_of(column, bound).map_or_else(|| bound.clone(), |floats| floats[side].clone()))
        };
        let values: Vec<Value> = bounds.iter().zip([1, 0]).filter_map(inward).collect();
        let comparable = match column.kind {
            ColumnKind::Text | ColumnKind::Untyped | ColumnKind::Other => self.text_as_type_of(column, &values)?,
            // NaN is above every number, so an upper bound catches it by itself.
            _ => self.typed(column, &values, bounds[1].is_none())?,
        };
        Ok(self.about(column, self.outside(column, &comparable, &bounds), &format!("is {}", beyond(&bounds))))
    }

    pub fn length(&self, column: &Column, bounds: [Option<Value>; 2]) -> Result<Test, Obstacle> {
        let values = self.literals(column, bounds.iter().flatten(), ValueType::Number)?;
        // A cell of spaces is written, and yet NULL.
        let may_be_unreadable = column.as_written.is_some();
        let length = Comparable { column: self.dialect.length(&self.spelling(column)), may_be_unreadable, values };
        Ok(self.about_spelling(
            column,
            self.outside(column, &length, &bounds),
            &format!("has a length {}", beyond(&bounds)),
        ))
    }

    pub fn accepted(&self, column: &Column, values: &[Value]) -> Result<Test, Obstacle> {
        let all_numbers = values.iter().all(|value| value.value_type() == Some(ValueType::Number));
        let comparable = match column.kind {
            ColumnKind::Untyped if all_numbers => self.text_as_type_of(column, values)?,
            ColumnKind::Text | ColumnKind::Untyped | ColumnKind::Other => {
                self.text(column, values, column.compares_exactly)
            }
            _ => {
                let has_equal = |value: &&Value| floats_of(column, value).is_none_or(|[below, above]| below == above);
                self.typed(column, &values.iter().filter(has_equal).cloned().collect_vec(), false)?
            }
        };
        let breach = match &comparable.values[..] {
            [] => format!("{} IS NOT NULL", self.quote(column)),
            values => self.unless(column, &comparable, &format!("{} IN ({})", comparable.column, values.join(", "))),
        };
        Ok(self.per_value(column, self.about(column, breach, "is not an accepted value")))
    }

    pub fn pattern(&self, column: &Column, pattern: &str) -> Result<Test, Obstacle> {
        let spelt = Pattern::parse(pattern).and_then(|pattern| pattern.for_dialect(self.dialect));
        let spelt = spelt.map_err(|error| Obstacle::error(format!("{}/pattern", self.at), error))?;
        let name = self.quote(column);
        let mismatch = match self.dialect.only_text(&name, &column.type_name) {
            Some(text) => self.dialect.is_not(&self.dialect.matches(&text, &spelt), true),
            None => format!("NOT ({})", self.dialect.matches(&self.spelling(column), &spelt)),
        };
        let breach = format!("{} AND {mismatch}", self.is_present(column, &name));
        Ok(self.per_value(column, self.about_spelling(column, breach, &format!("does not match {pattern}"))))
    }

    pub fn references(
        &self,
        child: (&Table, &Column),
        parent: (&Table, &Column),
        parent_name: &str,
    ) -> Result<Test, Obstacle> {
        const PARENT: &str = "tallyline_parent";
        let columns = [child.1, parent.1];
        let names = [format!("{}.{}", child.0.sql, self.quote(child.1)), format!("{PARENT}.{}", self.quote(parent.1))];
        let types = columns.map(|column| type_of(column.kind));
        let is_time = |kind| matches!(kind, ValueType::Date | ValueType::Timestamp);
        let is_mixed = types.contains(&ValueType::Text) && types[0] != types[1];
        if is_mixed {
            columns.into_iter().try_for_each(|column| self.refuse_spoilt(column))?;
        }
        let reads_numbers = is_mixed && types.contains(&ValueType::Number);
        let both_exact = columns.iter().all(|column| column.compares_exactly) && child.1.kind == parent.1.kind;
        let is_direct =
            both_exact || (types[0] == types[1] && types[0] != ValueType::Text) || types.into_iter().all(is_time);
        let only_text = |side: usize| self.dialect.only_text(&names[side], &columns[side].type_name);
        let [value, key] = [0, 1].map(|side| match types[side] {
            ValueType::Text if reads_numbers => {
                self.dialect.text_as_number(&self.readable(columns[side], &names[side]))
            }
            _ if reads_numbers || is_direct => names[side].clone(),
            _ => self.dialect.exact_key(&only_text(side).unwrap_or_else(|| self.readable(columns[side], &names[side]))),
        });
        let mut absent = self.dialect.is_absent(&value, &format!("{} AS {PARENT}", parent.0.sql), &key);
        if reads_numbers || (!is_direct && only_text(0).is_some()) {
            absent = self.dialect.is_not(&absent, false);
        }
        let test = self.about(
            child.1,
            format!("{} AND {absent}", self.is_present(child.1, &names[0])),
            &format!("is not in `{parent_name}`"),
        );
        Ok(Test { reads_only_its_row: false, ..test })
    }

    /// What tells a column's values apart exactly, for grouping.
    pub fn key(&self, column: &Column, name: &str) -> String {
        // Equal values of these can be spelt apart: `1 day` and `24:00:00`, or `1.0` and `1`.
        let compares_by_value = self.dialect == Dialect::Postgres
            && (column.type_name.starts_with("interval")
                || ["numrange", "nummultirange"].contains(&&*column.type_name));
        if compares_by_value {
            name.to_owned()
        } else if column.is_structured {
            // Unlike the type's own `=`, this always exists, and minds letter case.
            format!("TO_JSONB({name})")
        } else if type_of(column.kind) == ValueType::Text && !column.compares_exactly {
            self.dialect.exact_key(&self.readable(column, name))
        } else {
            name.to_owned()
        }
    }

    /// Refuses a file's column that a few cells have kept from being the numbers or dates that a rule needs.
    pub fn refuse_spoilt(&self, column: &Column) -> Result<(), Obstacle> {
        column.why_text.as_ref().map_or(Ok(()), |reason| Err(Obstacle::error(format!("{}/column", self.at), reason)))
    }

    fn outside(&self, column: &Column, comparable: &Comparable, bounds: &[Option<Value>; 2]) -> String {
        let Comparable { column: value, values, .. } = comparable;
        let inside = match (&values[..], bounds) {
            ([lowest, highest], _) => format!("{value} BETWEEN {lowest} AND {highest}"),
            (_, [Some(_), _]) => format!("{value} >= {}", values.concat()),
            _ => format!("{value} <= {}", values.concat()),
        };
        self.unless(column, comparable, &inside)
    }

    /// The breach of a test that every cell must pass. A cell that can't be read fails it; NULL is out of scope.
    fn unless(&self, column: &Column, comparable: &Comparable, test: &str) -> String {
        if comparable.may_be_unreadable {
            format!("{} IS NOT NULL AND {}", self.quote(column), self.dialect.is_not(test, true))
        } else {
            format!("NOT ({test})")
        }
    }
}

/// For a column of floats, those of its width just below and above a number. Both are the same if one stands for it.
fn floats_of(column: &Column, number: &Value) -> Option<[Value; 2]> {
    let is_32_bit = column.kind == ColumnKind::Float32;
    let number = parse_number(&number.to_string()).filter(|_| is_32_bit || column.kind == ColumnKind::Float64)?;
    Some(floats_around(&number, is_32_bit)?.map(Value::Number))
}

fn beyond(bounds: &[Option<Value>; 2]) -> String {
    bounds
        .iter()
        .zip(["below", "above"])
        .filter_map(|(bound, side)| Some(format!("{side} {}", bound.as_ref()?.quoted())))
        .join(" or ")
}
