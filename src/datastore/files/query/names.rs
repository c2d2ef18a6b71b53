//! Finds the tables that a query names, and makes its names match whatever their letter case.
//!
//! DataFusion matches names exactly. So every name, in the query and in the files, is given to it in lower case,
//! except for those that nothing but their case tells apart.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::common::{DataFusionError, SchemaError};
use datafusion::sql::parser::Statement as EngineStatement;
use itertools::Itertools;
use sqlparser::ast::{self, Ident, ObjectName, Statement, TableAlias, TableFactor, VisitMut, VisitorMut};
use sqlparser::dialect::GenericDialect;
use sqlparser::keywords::Keyword;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Token, Tokenizer};

use super::super::Folder;
use super::super::dataset::{DataColumn, Dataset};
use super::super::error::{FileError, Result};
use super::super::file::split_extension;
use super::depth::refuse_deep;
use crate::sql::resolve_name;

pub struct Query {
    /// Each under its folded name.
    pub tables: HashMap<String, Arc<Dataset>>,
    /// Whether it is only to be planned.
    pub is_explain: bool,
    /// In lower case, the names that keep their spelling.
    clashing: HashSet<String>,
    /// The words of the query in lower case.
    words: HashSet<String>,
    aliases: Vec<String>,
}

impl Query {
    /// Gives the statement for DataFusion beside it.
    pub async fn read(folder: &Arc<Folder>, sql: &str) -> Result<(Self, EngineStatement)> {
        let mut tokens = Tokenizer::new(&GenericDialect, sql).tokenize().map_err(syntax_error)?;
        refuse_deep(&tokens)?;
        let (mut statement, is_explain) = parse(tokens.clone())?;
        let mut named = Named::default();
        let ControlFlow::Continue(()) = statement.visit(&mut named);

        let mut datasets = Vec::new();
        for name in named.tables.iter().unique() {
            match folder.dataset(name).await {
                Ok(dataset) => datasets.push((name, dataset)),
                Err(_) if named.subqueries.contains(&name.to_lowercase()) => {}
                Err(error) => return Err(error),
            }
        }

        let is_other_table = |(name, _): &&(&String, Arc<Dataset>)| folder.locate(name).ok();
        let alike_tables = datasets.iter().into_group_map_by(|(name, _)| name.to_lowercase()).into_iter();
        let clashing_tables =
            alike_tables.filter(|(_, alike)| alike.len() > 1 && !alike.iter().map(is_other_table).all_equal());
        let clashing_columns =
            datasets.iter().flat_map(|(_, it)| it.columns.iter().map(|it| it.name.to_lowercase()).duplicates());
        let words = tokens.iter().filter_map(|token| if let Token::Word(word) = token { Some(word) } else { None });
        let aliases = words.clone().tuple_windows().filter(|(before, _)| before.keyword == Keyword::AS);
        let mut query = Self {
            tables: HashMap::new(),
            is_explain,
            clashing: clashing_columns.chain(clashing_tables.map(|(name, _)| name)).collect(),
            words: words.map(|word| word.value.to_lowercase()).collect(),
            aliases: aliases.map(|(_, alias)| alias.value.clone()).collect(),
        };
        query.tables = datasets.into_iter().map(|(name, dataset)| (query.fold(name), dataset)).collect();

        for token in &mut tokens {
            if let Token::Word(word) = token {
                word.value = query.fold(&word.value);
            }
        }
        let (mut statement, _) = parse(tokens)?;
        let ControlFlow::Continue(()) =
            statement.visit(&mut Renamer { query: &query, names: named.tables.into_iter() });
        Ok((query, EngineStatement::Statement(Box::new(statement))))
    }

    /// A name as DataFusion knows it.
    pub fn fold(&self, name: &str) -> String {
        Some(name.to_lowercase()).filter(|lower| !self.clashing.contains(lower)).unwrap_or_else(|| name.to_owned())
    }

    pub fn mentions(&self, name: &str) -> bool {
        self.words.contains(&name.to_lowercase())
    }

    /// A folded name as the query or the file spells it.
    pub fn spelling(&self, folded: &str) -> String {
        let mut known = self.aliases.iter().chain(self.columns().map(|column| &column.name));
        known.find(|name| self.fold(name) == folded).map_or(folded, String::as_str).to_owned()
    }

    fn columns(&self) -> impl Iterator<Item = &DataColumn> {
        self.tables.iter().sorted_by_key(|(name, _)| *name).flat_map(|(_, dataset)| &dataset.columns)
    }

    /// Puts an error of planning in the terms of the files.
    pub fn explain(&self, error: DataFusionError) -> FileError {
        match error.find_root() {
            DataFusionError::External(_) => return error.into(),
            DataFusionError::SchemaError(cause, _) => {
                if let SchemaError::FieldNotFound { field, valid_fields } = &**cause
                    && let names = valid_fields.iter().map(|valid| self.spelling(&valid.name)).unique()
                    && let Err(unknown) = resolve_name("column", &field.name, names)
                {
                    return unknown.into();
                }
            }
            _ => {}
        }
        // A function that takes no text is refused before the text's origin is known.
        let error = FileError::from(error);
        let mentioned = self.columns().filter(|column| self.mentions(&column.name));
        let reasons = mentioned.filter_map(|column| column.why_text.as_ref()).map(|why| &why.message).join("; ");
        match error.to_string() {
            words if words.contains("GetFieldAccess") || words.contains("Cannot access field") => FileError::Query(
                "a query on files can't look inside a list or an object: match its text, with LIKE or `~`".to_owned(),
            ),
            words if words.contains("Utf8") && !reasons.is_empty() => FileError::Query(reasons),
            _ => error,
        }
    }
}

fn syntax_error(error: impl ToString) -> FileError {
    FileError::Query(error.to_string())
}

/// The one query that `tokens` spell, and whether EXPLAIN stands before it.
fn parse(tokens: Vec<Token>) -> Result<(Statement, bool)> {
    let statements = Parser::new(&GenericDialect).with_tokens(tokens).parse_statements().map_err(syntax_error)?;
    match statements.into_iter().exactly_one() {
        Ok(query @ Statement::Query(_)) => Ok((query, false)),
        Ok(Statement::Explain { statement, .. }) if matches!(*statement, Statement::Query(_)) => Ok((*statement, true)),
        _ => Err(syntax_error("files can only be read, by one query")),
    }
}

/// The tables that a query reads, in order, and in lower case the names that WITH defines.
#[derive(Default)]
struct Named {
    tables: Vec<String>,
    subqueries: HashSet<String>,
}

impl VisitorMut for Named {
    type Break = Infallible;

    fn pre_visit_query(&mut self, query: &mut ast::Query) -> ControlFlow<Infallible> {
        let defined = query.with.iter().flat_map(|with| &with.cte_tables);
        self.subqueries.extend(defined.map(|table| table.alias.name.value.to_lowercase()));
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<Infallible> {
        if let TableFactor::Table { name, args: None, .. } = table {
            self.tables.push(name.0.iter().filter_map(|part| part.as_ident()).map(|part| &part.value).join("."));
        }
        ControlFlow::Continue(())
    }
}

/// Makes each table's name one word, where `orders.csv` was two.
struct Renamer<'a> {
    query: &'a Query,
    names: std::vec::IntoIter<String>,
}

impl VisitorMut for Renamer<'_> {
    type Break = Infallible;

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<Infallible> {
        if let TableFactor::Table { name, alias, args: None, .. } = table
            && let Some(spelt) = self.names.next()
        {
            let word = |name: &str| Ident::with_quote('"', self.query.fold(name));
            if let Some((stem, _)) = split_extension(&spelt).filter(|_| name.0.len() > 1 && alias.is_none()) {
                *alias = Some(TableAlias { explicit: true, name: word(stem), columns: Vec::new(), at: None });
            }
            *name = ObjectName::from(vec![word(&spelt)]);
        }
        ControlFlow::Continue(())
    }
}
