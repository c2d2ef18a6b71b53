//! YAML in; diagnostics or content out.

use super::*;
use crate::definition::{Definition, Family, Key};

const SHOP: &str =
    "apiVersion: tallyline/v1\nkind: Resource\nmetadata: {name: shop}\nspec: {type: sqlite, path: shop.db}\n";

fn load_bytes(bytes: &[u8], environment: Option<&str>) -> Loaded {
    let contents = vec![("shop.yaml".to_owned(), SHOP.into()), ("a.yaml".to_owned(), bytes.to_vec())];
    load(
        Files { contents, ..Files::default() },
        &Options { environment: environment.map(Into::into), ..Options::default() },
    )
}

fn document(kind: &str, name: &str, spec: &str) -> String {
    format!("apiVersion: tallyline/v1\nkind: {kind}\nmetadata: {{name: {name}, description: d}}\nspec: {spec}\n---\n")
}

fn data_check(check: &str) -> String {
    document("DataCheck", "t", &format!("{{resourceId: shop, checks: [{{name: c, sql: SELECT 1, {check}}}]}}"))
}

fn table_check(rules: &str) -> String {
    document("TableCheck", "t", &format!("{{resourceId: shop, table: x, checks: [{rules}]}}"))
}

fn said(yaml: &str) -> Vec<String> {
    let loaded = load_bytes(yaml.as_bytes(), None);
    loaded.diagnostics.iter().map(|found| format!("{}:{} {}", found.line, found.column, found.message)).collect()
}

fn content_in(yaml: &[u8], environment: Option<&str>) -> String {
    let loaded = load_bytes(yaml, environment);
    let definitions = loaded.definitions.unwrap_or_else(|| panic!("{:#?}", loaded.diagnostics));
    let content = definitions.iter().last().unwrap().content();
    assert_eq!(Definition::from_json(&content.json).unwrap().content(), content, "stored content reads back the same");
    content.json
}

fn content(yaml: &str) -> String {
    content_in(yaml.as_bytes(), None)
}

#[test]
fn a_comment_may_not_take_in_the_next_line() {
    let with = |sql: &str| {
        let check = format!("\n  resourceId: shop\n  checks:\n  - name: c\n    type: EMPTY\n    sql: {sql}");
        said(&document("DataCheck", "t", &check).replace('¶', "\n      "))
    };
    for sql in [
        ">¶SELECT 1 -- it's one¶WHERE 2 > 1",
        ">¶SELECT 1¶# one¶WHERE 2 > 1",
        "SELECT '--' -- a¶-- b¶WHERE 2 > 1",
        "\"SELECT 1 -- a\r¶WHERE 2 > 1\"",
    ] {
        assert!(matches!(&with(sql)[..], [only] if only.starts_with("9:5") && only.contains("`sql: |`")), "{sql}");
    }
    for sql in [
        "|¶SELECT 1 -- one¶WHERE 2 > 1",
        ">¶SELECT 1¶WHERE 2 > 1 -- one¶-- two",
        ">¶SELECT 1 -- one¶¶WHERE 2 > 1",
        ">¶SELECT '--'¶WHERE 2 > 1",
    ] {
        assert_eq!(with(sql), [""; 0], "{sql}");
    }
    let parameter = "\n  template: any\n  with:\n    query: SELECT 1 -- one\n      WHERE 2 > 1";
    assert!(said(&document("DataCheck", "t", parameter)).iter().any(|it| it.contains("`query: |`")));
}

#[track_caller]
fn assert_refused(yaml: &str, reason: &str) {
    let said = said(yaml);
    assert!(said.len() == 1 && said[0].contains(reason), "wanted one error with {reason:?}, got {said:#?} for\n{yaml}");
    assert!(load_bytes(yaml.as_bytes(), None).definitions.is_none());
}

#[test]
fn one_pass_reports_every_error_with_its_place_and_remedy() {
    let yaml = "\
apiVersion: tallyline/v1
kind: DataCheck
metadata:
  name: orders
spec:
  resourceId: shop
  schedule: every day
  queryTimeoutSeconds: 0
  checks:
    - name: a
      sql: DELETE FROM orders
      expected: 1
      compareTyp: GT
    - name: a
      sql: SELECT ${day}
      level: warn
";
    assert_eq!(
        said(yaml),
        [
            "7:13 `every day` is not a schedule: `day` is not a duration: write a number and a unit, as in `90s`, `5m`, `6h` or `2d`",
            "8:3 `queryTimeoutSeconds` must be at least 1",
            "11:12 a check only reads, so it starts with SELECT, WITH, VALUES or TABLE, not `DELETE`",
            "13:7 unknown key `compareTyp`; did you mean `compareType`?",
            "14:7 this item of `checks` needs `expected`, as in `expected: 3`",
            "14:13 two checks are named `a`: give each a `name` of its own",
            "15:12 the variable `day` has no value: set it under `variables`, or pass `--var day=VALUE`",
            "16:14 `level` must be one of ERROR, WARN, not \"warn\"; did you mean `WARN`?",
        ]
    );
}

#[test]
fn each_conditional_rule_gives_one_error() {
    for (check, reason) in [
        ("compareType: BETWEEN, minValue: 1", "BETWEEN needs `maxValue`"),
        ("compareType: BETWEEN, minValue: 1, maxValue: 2, expected: 1", "in place of `expected`"),
        ("compareType: BETWEEN, minValue: 10, maxValue: 9.5", "`minValue` is above `maxValue`"),
        ("compareType: BETWEN, minValue: 1, maxValue: 2", "did you mean `BETWEEN`?"),
        ("expected: 1, maxValue: 2", "go with `compareType: BETWEEN`"),
        ("expected: 1, compareType: GT, tolerance: 1", "`compareType: EQ` alone"),
        ("expected: 1, tolerance: lots", "is not a tolerance"),
        ("expectd: 1", "did you mean `expected`?"),
        ("expected: ", "not empty"),
        ("expected: .nan", "not a finite number"),
        ("expected: 1, expected: 2.5", "appears twice"),
        ("type: EMPTY, expected: 0", "a check of type EMPTY takes no `expected`"),
        ("type: EXISTS, expected: 1", "EXISTS expects `true` or `false`"),
        ("type: EXISTS, expected: true, compareType: GT", "EXISTS compares by EQ or NE alone"),
        ("expected: '${period.start}'", "needs the task to have a `period`"),
        ("expected: '${tasks.other.n}'", "there is no task `other`"),
    ] {
        assert_refused(&data_check(check), reason);
    }
    for (rules, reason) in [
        ("{type: RANGE, column: a, maxValu: 1}", "did you mean `maxValue`?"),
        ("{type: RANGE, column: a}", "needs `minValue`, `maxValue` or both"),
        ("{type: UNIQUE, column: a}", "did you mean `columns`?"),
        ("{type: NOT_NULL, column: a, coverage: 99}", "at most 1"),
        ("{type: ROW_COUNT, expected: 1, coverage: 0.5}", "takes no `coverage`"),
        ("{type: PATTERN, column: a, pattern: '[a'}", "not a regular expression"),
        ("{type: METRIC, aggregation: a, expected: 1}", "must aggregate"),
        ("{type: FRESHNESS, column: a, maxAge: 6 moons}", "not a duration"),
        ("{type: NOT_NULL, column: a, filter: 'b) OR (c'}", "parentheses"),
        ("{type: NOT_NULL, column: a}, {type: NOT_NULL, column: a, filter: b}", "two checks are named `not-null-a`"),
    ] {
        assert_refused(&table_check(rules), reason);
    }
}

#[test]
fn another_tools_document_is_skipped_but_a_near_miss_is_an_error() {
    let foreign =
        "apiVersion: backstage.io/v1alpha1\nkind: Resource\n---\na: !Ref b\na: 1.5\n---\n- 1\n---\n# nothing\n";
    assert_eq!(load_bytes(foreign.as_bytes(), None).documents, 1);
    assert_eq!(said(foreign), [""; 0]);
    let task = data_check("expected: 1");
    for (right, wrong, reason) in [
        ("tallyline/v1", "tallyline/v2", "must be tallyline/v1"),
        ("tallyline/v1", "talyline/v1", "must be tallyline/v1"),
        ("tallyline/v1", "v1", "must be tallyline/v1"),
        ("apiVersion:", "apiversion:", "did you mean `apiVersion`?"),
        ("apiVersion: tallyline/v1\n", "", "needs `apiVersion`"),
        ("DataCheck", "Datacheck", "did you mean `DataCheck`?"),
        ("resourceId: shop", "resourceId: shopp", "did you mean `shop`?"),
    ] {
        assert_refused(&task.replace(right, wrong), reason);
    }
    assert_refused("apiVersion:\u{a0}tallyline/v1\nkind:\u{a0}DataCheck", "ordinary space");
    assert_refused("apiVersion:\u{a0}tallyline/v1\nkind: DataCheck", "no-break spaces");
    assert_refused("- {apiVersion: tallyline/v1, kind: DataCheck}", "can't be items of a list");
    assert_refused(&format!("{task}{}", table_check("{type: NOT_NULL, column: a}")), "already taken, at a.yaml:1");
}

#[test]
fn formatting_leaves_no_trace_in_the_content() {
    let plain = content(&data_check("expected: 1.5").replace("description: d", "description: café, tags: [a, b]"));
    let spelt_out = "\
# A comment.
spec:
  status: ACTIVE
  runOnPublish: true
  queryTimeoutSeconds: 30
  timezone: utc
  checks:
    - <<: [{<<: {level: ERROR, name: overridden}, type: NORMAL}, &more {compareType: EQ}]
      expected: 1.50
      name: 'c'
      sql: |
        SELECT 1
  resourceId: \"shop\"
metadata: {tags: [b, a], description: café, name: t}
kind: DataCheck
apiVersion: tallyline/v1
";
    assert_eq!(content(spelt_out), plain);
    assert_eq!(content(&format!("\u{feff}{}", spelt_out.replace('\n', "\r\n"))), plain);
    let utf16: Vec<u8> = format!("\u{feff}{spelt_out}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(content_in(&utf16, None), plain);
    let named = table_check("{type: NOT_NULL, column: a, name: not-null-a, coverage: 1.0, allowEmpty: false}");
    assert_eq!(content(&named), content(&table_check("{type: NOT_NULL, column: a}")));
}

#[test]
fn numbers_keep_every_digit() {
    for digits in
        ["1.00000000000000000001", "18446744073709551616", "-1234567890123456789012345678901234567890123", "0.5"]
    {
        let yaml = format!("a: 1\n---\n{}", data_check(&format!("expected: {digits}")));
        assert!(content(&yaml).contains(&format!("\"expected\":{digits}}}")), "{digits}");
    }
}

#[test]
fn hostile_yaml_is_refused() {
    let levels: String = (1..12).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9))).collect();
    assert_refused(&format!("a0: &a0 lol\n{levels}"), "invalid YAML");
    let wide = format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a,".repeat(50_000));
    assert_refused(&wide, "aliases expand");
    assert_refused(&"[".repeat(1_000_000), "nested deeper");
    assert_refused(&format!("{}x", "- ".repeat(100_000)), "invalid YAML");
    assert_refused("schedule: */5 * * * *", "quote a value that starts with `*`");
    assert!(load_bytes(b"description: caf\xe9", None).diagnostics[0].message.contains("not UTF-8"));
}

#[test]
fn a_typed_password_is_refused_and_never_shown() {
    for spec in [
        "{type: postgres, url: 'postgres://app:heron@db/shop'}",
        "{type: mysql, url: 'mysql://db', password: heron}",
        "'mysql://a:heron@b'",
    ] {
        let diagnostics = load_bytes(document("Resource", "r", spec).as_bytes(), None).diagnostics;
        assert!(!diagnostics.is_empty() && !format!("{diagnostics:?}").contains("heron"), "{diagnostics:?}");
    }
}

const KEYED: &str = "{kind: TableCheck, parameters: {key: id, most: }, properties: {schedule: every 1h, variables: {a: 1}, \
    checks: [{type: RANGE, column: '${param.key}', maxValue: '${param.most}'}]}}";

fn keyed(spec: &str) -> String {
    document("Template", "keyed", KEYED)
        + &document("TableCheck", "t", &format!("{{template: keyed, resourceId: shop, {spec}}}"))
}

#[test]
fn a_template_is_merged_by_leaf_with_its_parameters() {
    let expanded = keyed("table: x, variables: {b: 2}, with: {most: 9}, extraChecks: [{type: NOT_NULL, column: n}]");
    let by_hand = table_check("{type: RANGE, column: id, maxValue: 9}, {type: NOT_NULL, column: n}")
        .replace("table: x", "table: x, schedule: every 60m, variables: {a: 1, b: 2}");
    assert_eq!(content(&expanded).replace(",\"template\":\"keyed\"", ""), content(&by_hand));
}

#[test]
fn a_task_must_fit_its_template() {
    assert_refused(
        &keyed("table: x, with: {most: 9}, schedule: every 1h"),
        "9:70 the Template `keyed` controls `schedule`",
    );
    assert_refused(&keyed("table: x"), "needs a value for `most`");
    assert_refused(&keyed("table: x, with: {most: 9, kye: a}"), "did you mean `key`?");
    assert_refused(&keyed("table: x, with: {most: [9]}"), "must be a number or text");
    assert_refused(&keyed("with: {most: 9}"), "needs `table`");
    assert_refused(&document("Template", "x", &KEYED.replace("schedule", "schedul")), "did you mean `schedule`?");
}

#[test]
fn an_environment_is_merged_over_the_spec_and_always_validated() {
    let with = |overlay: &str| {
        data_check("expected: 1")
            .replace("resourceId: shop", &format!("resourceId: shop, environments: {{staging: {overlay}}}"))
    };
    assert_eq!(content(&with("{retries: 2}")), content(&data_check("expected: 1")));
    assert!(content_in(with("{retries: 2}").as_bytes(), Some("staging")).contains("\"retries\":2"));
    assert_refused(&with("{resourceId: elsewhere}"), "there is no Resource `elsewhere`");
}

#[test]
fn tasks_cannot_wait_on_each_other() {
    let reading = |name: &str, source: &str| {
        let check = format!("{{name: c, sql: 'SELECT ${{tasks.{source}.n}}', expected: 1, variable: n}}");
        document("DataCheck", name, &format!("{{resourceId: shop, handlers: [{{type: VARIABLE}}], checks: [{check}]}}"))
    };
    let said = said(&[reading("a", "b"), reading("b", "a"), reading("c", "a")].concat());
    assert!(said.len() == 2 && said.iter().all(|message| message.contains("`a`, `b` form a cycle")), "{said:?}");
}

/// Files as a commit gives them. A file's id is the hash of its text.
fn commit(files: &[String], known: &Known) -> Files {
    let mut listed = Files::default();
    for (number, text) in files.iter().enumerate() {
        let (path, id) = (format!("{number}.yaml"), crate::definition::Content::hash_of(text));
        if known.has(&id) {
            listed.spared.push(id);
        } else {
            listed.ids.insert(path.clone(), id);
            listed.contents.push((path, text.clone().into()));
        }
    }
    listed
}

#[test]
fn sparing_known_files_never_changes_what_a_commit_means() {
    let document = |kind: &str, name: &str, spec: &str| {
        format!("---\n{{apiVersion: tallyline/v1, kind: {kind}, metadata: {{name: {name}}}, spec: {{{spec}}}}}\n")
    };
    let task = |name: &str, sql: &str, more: &str| {
        document(
            "DataCheck",
            name,
            &format!("resourceId: db, {more} checks: [{{name: c, sql: '{sql}', expected: 1, variable: n}}]"),
        )
    };
    let template =
        |retries| document("Template", "usual", &format!("kind: DataCheck, properties: {{retries: {retries}}}"));
    let reads_in_production =
        "environments: {production: {checks: [{name: c, sql: 'SELECT ${tasks.b.n}', expected: 1}]}},";
    // What each file may hold.
    let choices = [
        vec![
            document("Resource", "db", "type: sqlite, path: a.db"),
            document("Resource", "db", "type: files, path: a"),
            String::new(),
        ],
        vec![template(1), template(2), String::new()],
        vec![
            task("a", "SELECT 1", ""),
            task("a", "SELECT ${tasks.b.n}", ""),
            task("a", "SELECT 1", reads_in_production),
            task("a", "SELECT 1", "template: usual,"),
        ],
        vec![
            task("b", "SELECT 1", "handlers: [{type: VARIABLE}],"),
            task("b", "SELECT 1", ""),
            task("b", "SELECT ${tasks.a.n}", ""),
            String::new(),
        ],
        vec![
            task("c", "SELECT 1", "") + &task("d", "SELECT 2", ""),
            task("c", "SELECT 3", ""),
            task("c", "DELETE FROM t", ""),
        ],
        vec![String::new(), task("d", "SELECT 2", ""), task("a", "SELECT 1", ""), "another: tool\n".to_owned()],
    ];
    let meaning = |loaded: &Loaded| {
        let contents =
            loaded.definitions.as_ref().map(|found| found.iter().map(|it| it.content().json).collect::<Vec<_>>());
        (loaded.documents, loaded.diagnostics.clone(), contents)
    };
    let (mut random, options) = (fastrand::Rng::with_seed(9), Options::default());
    let (mut files, mut known, mut spared): (Vec<String>, _, _) =
        (choices.iter().map(|it| it[0].clone()).collect(), Known::default(), 0);
    for _ in 0..600 {
        let (mut edited, at) = (files.clone(), random.usize(..choices.len()));
        edited[at] = random.choice(&choices[at]).unwrap().clone();
        let (whole, listed) = (load(commit(&edited, &Known::default()), &options), commit(&edited, &known));
        let has_spared = !listed.spared.is_empty();
        let quick =
            known.load(listed, &options).inspect(|quick| assert_eq!(meaning(quick), meaning(&whole), "{edited:#?}"));
        spared += usize::from(has_spared && quick.is_some());
        if let Some(valid) = quick.unwrap_or(whole).definitions {
            // One time in five, the store holds something else under a task's name.
            let tampered = (random.u8(..5) == 0)
                .then(|| valid.tasks().next().map(|task| Key::new(Family::Task, task.name())))
                .flatten();
            let stored = |key: &Key| Some(valid.find(tampered.as_ref().unwrap_or(key))?.content().json.as_str());
            (files, known) = (edited, Known::new(valid.index(), stored));
        }
    }
    assert!(spared > 100, "{spared}");
}

#[test]
fn a_variable_is_refused_where_it_would_stay_text() {
    let with = |value: &str| {
        let spec = format!(
            "{{resourceId: shop, variables: {{n: 1, day: '{value}'}}, checks: [{{name: c, sql: SELECT 1, expected: 1}}]}}"
        );
        document("DataCheck", "t", &spec)
    };
    for value in ["${run.date-1d}", "day ${period.start}", "${tasks.a.b}", "${n}", "${secret.A}", "x-${param.a}"] {
        assert_refused(&with(value), "not filled in here");
    }
    for text in ["%${%", "%${placeholder}%", "${}"] {
        assert_eq!(said(&with(text)), [""; 0]);
    }
    let lists = "{lists: {left: {records: [{id: '${run.date}'}]}, right: {records: []}, keys: [id], compareAll: true}}";
    assert_refused(&document("Checklist", "t", lists), "not filled in here");
}

#[test]
fn a_blank_name_is_refused() {
    assert_refused(&table_check("{name: ' ', type: NOT_NULL, column: a}"), "must not be blank");
}

#[test]
fn a_notifier_with_a_bare_version_is_not_skipped() {
    let notifier = document("Notifier", "n", "{type: slack, url: '${secret.A}', match: {tags: [a]}}");
    assert_refused(&notifier.replace("tallyline/v1", "v1"), "`apiVersion` must be tallyline/v1");
}

#[test]
fn an_error_about_a_definition_that_is_gone_cites_no_file() {
    let definitions = load_bytes(data_check("expected: 1").as_bytes(), None).definitions.unwrap();
    let about = |name| definitions.error_at(&Key::new(Family::Task, name), "", "no");
    assert_eq!([about("t").to_string(), about("gone").to_string()], ["a.yaml:4: no", "no"]);
}

#[test]
fn a_variable_is_refused_where_only_a_name_makes_sense() {
    let with = |sql: &str| {
        let spec =
            format!("{{resourceId: shop, variables: {{c: email}}, checks: [{{name: c, sql: '{sql}', expected: 0}}]}}");
        document("DataCheck", "t", &spec)
    };
    assert_refused(&with("SELECT COUNT(*) FROM x WHERE ${c} IS NULL"), "never as a column's name");
    assert_refused(&with("SELECT COUNT(${param.c}) FROM x"), "never a column's or table's name");
    assert_eq!(said(&with("SELECT MAX(${run.date}) FROM x WHERE kind = ${c}")), [""; 0]);
}

#[track_caller]
fn assert_warned(yaml: &str, reason: &str) {
    let said = said(yaml);
    assert!(said.len() == 1 && said[0].contains(reason), "wanted one warning with {reason:?}, got {said:#?}");
    assert!(load_bytes(yaml.as_bytes(), None).definitions.is_some());
}

#[test]
fn a_period_that_may_be_missed_is_warned_of() {
    let with = |settings: &str, filter: &str| {
        let rule = format!("{{type: NOT_NULL, column: a, filter: '{filter}'}}");
        document(
            "TableCheck",
            "t",
            &format!("{{resourceId: shop, table: x, period: DAY, {settings}, checks: [{rule}]}}"),
        )
    };
    assert_warned(&with("schedule: 0 6 * * 1-5", "a"), "never checks Fridays, Saturdays");
    for filter in ["date(a) >= ${period.start}", "a IN (SELECT a FROM y WHERE day >= ${period.start})"] {
        assert_warned(&with("timezone: Asia/Tokyo", filter), "`${period.start:date}`");
        assert_eq!(said(&with("timezone: UTC", filter)), [""; 0]);
    }
    for filter in ["a >= ${period.start}", "date(a) >= ${period.start:date}", "f(a) < ${period.end:instant}"] {
        assert_eq!(said(&with("timezone: Asia/Tokyo", filter)), [""; 0]);
    }
}

#[test]
fn a_parameter_that_no_environment_uses_is_warned_of() {
    let spec = "{kind: TableCheck, parameters: {a: 1, b: 1, c: 1}, properties: {table: '${param.a}'}, \
        environments: {prod: {properties: {filter: '${param.b}'}}}}";
    assert_warned(&document("Template", "k", spec), "the parameter `c` is never used");
}
