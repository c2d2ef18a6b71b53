//! What the name of a column or table says about it. The words are English; any other name gets the cautious answer.

use crate::sql::{Dialect, TableName};
use crate::suggest::words;

const KEYS: &str = "id key code no nr num number uuid guid sku ref";
/// Numbers that name something or tell a time, and so measure nothing.
const LABELS: &str = "by to at time timestamp epoch date year zip postcode phone fax version seq sequence";
const MEASURES: &str = "price amount total subtotal cost quantity qty fee tax discount cents weight height width \
    length size bytes duration milliseconds seconds minutes hours days age score rating percent";
const GROWING: &str = "balance cumulative running lifetime ytd counter odometer reading offset";
const FLAGS: &str = "is has can was flag active enabled deleted";
/// Only these get a list of values, so that a list of people, in whatever language, never does.
const CATEGORIES: &str =
    "status state type kind category currency method channel tier level priority severity stage phase mode unit plan";
const PERSONAL: &str = "birth birthday dob born death gender sex marital religion ethnic ethnicity race blood health \
    medical diagnosis disease disability hiv pregnancy citizenship immigration visa criminal political union \
    salary income password secret token";
const ADDRESSES: &str = "address city zip postal postcode country street billing shipping";
/// Of the time when a row was written, the surest first.
const WRITTEN: [&str; 2] = ["loaded ingested inserted synced imported", "updated modified created"];
const PLANNED: &str = "due expires expiry expiration until end ends valid next planned scheduled deleted cancelled";
const TIMES: &str = "at on date time timestamp";
/// What warehouses put before a table's name.
const LAYERS: &str = "dim fact fct stg raw tbl";

pub struct Name(Vec<String>);

fn is_in(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|listed| listed == word)
}

impl Name {
    pub fn of(name: &str) -> Self {
        Self(words(name))
    }

    fn has(&self, list: &str) -> bool {
        self.0.iter().any(|word| is_in(list, word))
    }

    fn ends_in(&self, list: &str) -> bool {
        self.0.last().is_some_and(|word| is_in(list, word))
    }

    /// The same for `customer_id`, `CustomerId` and `customerid`.
    pub fn squashed(&self) -> String {
        self.0.concat()
    }

    pub fn is_key(&self) -> bool {
        self.ends_in(KEYS)
    }

    pub fn is_line_number(&self) -> bool {
        self.ends_in("line position seq sequence")
    }

    pub fn is_label(&self) -> bool {
        self.is_key() || self.ends_in(LABELS)
    }

    pub fn is_measure(&self) -> bool {
        self.has(MEASURES)
    }

    pub fn grows(&self) -> bool {
        self.has(GROWING)
    }

    pub fn is_flag(&self) -> bool {
        self.has(FLAGS)
    }

    pub fn is_email(&self) -> bool {
        self.ends_in("email") || self.squashed().ends_with("emailaddress")
    }

    pub fn is_personal(&self) -> bool {
        self.has(PERSONAL) || self.squashed().contains("birth")
    }

    pub fn is_address(&self) -> bool {
        self.has(ADDRESSES)
    }

    /// Beside an address, a `state` is a place.
    pub fn is_category(&self, is_beside_address: bool) -> bool {
        self.ends_in(CATEGORIES) && !self.is_personal() && !(is_beside_address && self.ends_in("state"))
    }

    pub fn is_time(&self) -> bool {
        self.ends_in(TIMES)
    }

    /// How well the newest time in it shows that rows still arrive. Lower is better.
    pub fn freshness_rank(&self) -> Option<usize> {
        let rank = WRITTEN.iter().position(|list| self.has(list)).unwrap_or(WRITTEN.len());
        (!self.has(PLANNED) && !self.is_personal()).then_some(rank)
    }

    /// What it may be the key of, the longest first: `billingcustomer` and `customer` for `billing_customer_id`.
    pub fn owners(&self) -> Vec<String> {
        let owner = |start: usize| {
            let rest = self.0[start..].concat();
            let mut stems = KEYS.split_whitespace().filter_map(|key| rest.strip_suffix(key));
            let whole_word = rest.strip_suffix(self.0.last()?.as_str()).filter(|_| self.is_key());
            whole_word.or_else(|| stems.next()).filter(|stem| !stem.is_empty()).map(str::to_owned)
        };
        (0..self.0.len()).filter_map(owner).collect()
    }
}

/// A table's schema or folder, and its own name.
pub fn place(table: &str, dialect: Dialect) -> (Option<String>, String) {
    if dialect == Dialect::Files {
        let (folder, file) = table.rsplit_once('/').map_or((None, table), |(folder, file)| (Some(folder), file));
        return (folder.map(Into::into), file.split('.').next().unwrap_or(file).to_owned());
    }
    table.parse::<TableName>().map_or((None, table.to_owned()), |parsed| (parsed.schema, parsed.name))
}

/// What one row of a table may be called, squashed: `category` among them for `dim_categories`.
pub fn row_names(table: &str) -> Vec<String> {
    let words = words(table);
    let skipped = usize::from(words.len() > 1 && is_in(LAYERS, &words[0]));
    let name = words[skipped..].concat();
    let endings = [("", ""), ("s", ""), ("es", ""), ("ies", "y")];
    endings.iter().filter_map(|(plural, one)| Some(format!("{}{one}", name.strip_suffix(plural)?))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_names_its_table_in_any_style() {
        for (column, table) in [
            ("customer_id", "customers"),
            ("CustomerID", "Customer"),
            ("customerid", "customer"),
            ("BillingAddressId", "addresses"),
            ("category_key", "dim_categories"),
            ("Media Type UUID", "media_type"),
        ] {
            assert!(Name::of(column).owners().iter().any(|owner| row_names(table).contains(owner)), "{column}");
        }
        assert_eq!(Name::of("id").owners(), [""; 0]);
    }

    #[test]
    fn only_plain_categories_may_have_their_values_listed() {
        for name in ["status", "paymentMethod", "order_state"] {
            assert!(Name::of(name).is_category(false), "{name}");
        }
        for name in ["name", "assignee", "bearbeiter", "city", "gender", "blood_type", "marital_status"] {
            assert!(!Name::of(name).is_category(false), "{name}");
        }
        assert!(!Name::of("state").is_category(true));
    }
}
