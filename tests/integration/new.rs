//! `new`: through a pseudo-terminal, and by flags alone.

use crate::support::terminal::{CTRL_C, CTRL_D, Terminal};
use crate::support::{Engine, Output, Project, unique};

fn starter() -> Project {
    let project = Project::starter();
    project.git("config user.name Data-Lead");
    project
}

fn new(project: &Project, arguments: &[&str]) -> Output {
    Output::of(project.binary().arg("new").args(arguments))
}

/// The files that Git doesn't know yet.
fn added(project: &Project) -> String {
    project.git("status --porcelain -uall")
}

/// Takes what is suggested for the questions that every task ends with.
fn finish(terminal: &mut Terminal, name: &str) {
    terminal.answers("Schedule [none]", "").answers(&format!("Name [{name}]"), "");
    terminal.answers("Description [", "").answers("Owner [Data-Lead]", "");
}

#[test]
fn a_table_check_is_picked_from_the_catalog_mended_tried_and_saved() {
    let project = starter();
    let mut terminal = Terminal::start(&project, "new");
    terminal.shows("Rules for one table, without SQL.").answers("Kind", "1").answers("Resource [shop]", "");
    terminal
        .shows("order_lines")
        .answers("Table", "ordres")
        .shows("Did you mean `orders`?")
        .answers("Table", "customers");
    terminal.answers("Check 1 › Type", "<").answers("Table [customers]", "ORDERS");
    terminal.shows("The column is never NULL.").answers("Check 1 › Type", "").shows("This needs an answer");
    terminal.answers("Check 1 › Type", "unique").shows("placed_on").answers("Check 1 › Columns", "1, customer_id");
    terminal.answers("Add another check?", "y").answers("Check 2 › Type", "RANGE");
    terminal.shows("DECIMAL").answers("Check 2 › Column", "total");
    terminal
        .answers("Check 2 › Min value", "0")
        .answers("Check 2 › Max value", "100")
        .answers("Add another check?", "");
    terminal.answers("Schedule", "hourly please").shows("hourly please").answers("Schedule [none]", "0 6 * * *");
    terminal.answers("Name [orders-2]", "orders").shows("the name `orders` is taken").answers("Name", "order-rules");
    terminal
        .shows("`total` is between 0 and 100")
        .answers("Description [In `orders`", "")
        .answers("Owner [Data-Lead]", "");
    terminal.shows("order-rules failed").shows("120").answers("What now? [Save as a draft]", "change");
    assert_eq!(added(&project), "");
    terminal.answers("Change", "max value").answers("Check 2 › Max value [100]", "120.50");
    terminal.shows("between 0 and 120.5").answers("Description", "");
    terminal
        .shows("order-rules passed")
        .answers("What now? [Save as active]", "")
        .shows("Saved checks/order-rules.yaml")
        .exits(0);

    let wanted = "\
apiVersion: tallyline/v1
kind: TableCheck
metadata:
  name: order-rules
  description: |-
    In `orders`:

    - no two rows have the same `id`, `customer_id`
    - `total` is between 0 and 120.5
  owner: Data-Lead
spec:
  resourceId: shop
  table: orders
  checks:
    - type: UNIQUE
      columns: [id, customer_id]
    - type: RANGE
      column: total
      minValue: 0
      maxValue: 120.5
  schedule: \"0 6 * * *\"
";
    assert_eq!(
        project.read("checks/order-rules.yaml"),
        format!("# yaml-language-server: $schema=../schemas/definition.json\n{wanted}")
    );
    assert_eq!(added(&project), "?? checks/order-rules.yaml");
    project.tallyline("run --task order-rules").exits(0);
}

#[test]
fn a_data_check_takes_pasted_sql_and_one_that_writes_is_never_saved() {
    let project = starter();
    let mut terminal = Terminal::start(&project, "new data-check --resource shop");
    terminal.answers("Check 1 › Type [NORMAL]", "").answers("Check 1 › Name", "paid orders");
    terminal.answers("Check 1 › SQL", &"x".repeat(5_000)).shows("cut that line short");
    terminal.answers("Check 1 › SQL", "DELETE FROM orders\r");
    terminal
        .answers("Check 1 › Compare type [EQ]", "")
        .answers("Check 1 › Expected", "2")
        .answers("Add another check?", "n");
    finish(&mut terminal, "paid-orders");
    terminal.shows("sql: DELETE FROM orders").answers("What now? [Change]", "save").shows("not in the list");
    terminal.answers("What now?", "").answers("Change", "sql");
    terminal
        .answers("Check 1 › SQL", "SELECT COUNT(*)\r\rFROM orders WHERE status = 'paid'\r")
        .answers("Description", "-");
    terminal.shows("paid-orders passed").answers("What now?", "draft").exits(0);
    let file = project.read("checks/paid-orders.yaml");
    assert!(file.contains("sql: |-\n        SELECT COUNT(*)\n\n        FROM orders WHERE status = 'paid'\n"), "{file}");
    assert!(file.ends_with("status: DRAFT\n") && !file.contains("description"), "{file}");
}

#[test]
fn a_comparison_a_checklist_and_a_task_from_a_template_are_each_led_to_a_pass() {
    let project = starter();
    let mut terminal = Terminal::start(&project, "new AggregationComparison");
    terminal
        .answers("Target › Resource", "")
        .answers("Target › Table", "orders")
        .answers("Target › Aggregation", "SUM(total)");
    terminal
        .answers("Compare type", "")
        .answers("Reference › Resource [none]", "")
        .answers("Reference › Table", "order_lines");
    terminal.answers("Reference › Aggregation", "SUM(quantity * unit_price)");
    finish(&mut terminal, "orders-totals");
    terminal.shows("orders-totals passed").answers("What now?", "").exits(0);

    let mut terminal = Terminal::start(&project, "new Checklist");
    terminal
        .answers("Mode [lists]", "")
        .answers("Lists › Left › Source [table]", "")
        .answers("Lists › Left › Resource", "");
    terminal.answers("Lists › Left › Table", "customers").answers("Lists › Right › Source", "records");
    terminal
        .answers("Lists › Right › Records", "- {n: 1, town: Lisbon, zip: '1100'}\r- {n: 2, town: Oslo, zip: '0150'}\r");
    terminal.answers("Lists › Key 1 › Left", "1").answers("Lists › Key 1 › Right", "n").answers("Add another key?", "");
    terminal.answers("Lists › Compare all", "true").answers("Add a check?", "y").answers("Check 1 › Name", "city");
    terminal.answers("Check 1 › Observed › Column", "2").answers("Check 1 › Expected › Column", "town");
    terminal.answers("Check 1 › Compare type", "").answers("Add another check?", "");
    finish(&mut terminal, "customers");
    terminal.shows("customers passed").answers("What now?", "").exits(0);

    let keyed = "{kind: TableCheck, parameters: {key: id}, properties: {resourceId: shop, checks: [{type: NOT_NULL, column: '${param.key}'}]}}";
    project.define("Template", "keyed", keyed);
    let mut terminal = Terminal::start(&project, "new TableCheck");
    terminal.answers("Template [none]", "keyed").answers("Parameters › key [id]", "item");
    terminal.answers("Table", "2").answers("Add a check?", "");
    finish(&mut terminal, "order-lines");
    terminal.shows("not-null-item").answers("What now? [Save as active]", "").exits(0);
    assert!(
        project
            .read("checks/order-lines.yaml")
            .ends_with("spec:\n  template: keyed\n  with:\n    key: item\n  table: order_lines\n")
    );
    project.tallyline("run --task orders-totals --task customers --task order-lines").exits(0).says("3 passed");
}

#[test]
fn answers_outlive_an_interruption_a_kill_and_a_file_that_gets_in_the_way() {
    let project = starter();
    let mut terminal = Terminal::start(&project, "new TableCheck --resource shop");
    terminal
        .answers("Table", "customers")
        .shows("\nCheck 1 › Type")
        .types(CTRL_C)
        .shows("Your answers are kept")
        .exits(130);
    let mut terminal = Terminal::start(&project, "new");
    terminal.shows("TableCheck customers").answers("You have unfinished answers", "");
    terminal.answers("Check 1 › Type", "NOT_NULL").shows("\nCheck 1 › Column").types(CTRL_D).exits(130);
    let mut terminal = Terminal::start(&project, "new");
    terminal.answers("You have unfinished answers", "").answers("Check 1 › Column", "zip").shows("Add another check?");
    drop(terminal);
    assert_eq!(added(&project), "");

    let mut terminal = Terminal::start(&project, "new --file mine.yaml");
    terminal.answers("You have unfinished answers", "").answers("Add another check?", "");
    finish(&mut terminal, "customers");
    terminal.shows("customers passed");
    project.write("mine.yaml", "# Precious.\n");
    terminal.answers("What now?", "").shows("mine.yaml is already there").answers("What now?", "stop").exits(130);
    assert_eq!(project.read("mine.yaml"), "# Precious.\n");
    Terminal::start(&project, "new").answers("You have unfinished answers", "").answers("What now?", "").exits(0);
    assert!(project.read("checks/customers.yaml").contains("column: zip"));

    let mut terminal = Terminal::start(&project, "new");
    terminal.shows("\nKind:").types(CTRL_C).exits(130);
    assert!(!terminal.screen().contains("unfinished"));
}

#[test]
#[ignore = "needs tests/run"]
fn a_url_with_its_password_is_tried_but_the_file_gets_a_secret() {
    let (_, database) = Engine::MySql.project("CREATE TABLE orders (id INT)");
    let (user, mut project) = (unique("app"), Project::new());
    database.execute(&format!("CREATE USER {user} IDENTIFIED BY 'blue@heron'; GRANT SELECT ON * TO {user}"));
    let url = database.url.replace("root@", &format!("{user}:blue%40heron@"));
    let mut terminal = Terminal::start(&project, "new");
    terminal
        .shows("There is no Resource here yet")
        .answers("Name", "my-shop")
        .answers("Description", "")
        .answers("Owner", "");
    terminal
        .answers("Type", "mysql")
        .answers("URL", &url.replace("blue", "grey"))
        .shows("TALLYLINE_SECRET_MY_SHOP_PASSWORD");
    terminal.shows("Access denied").answers("What now? [Change]", "").answers("Change", "url").answers("URL", &url);
    terminal.shows("Connected: 1 table").shows("What now?");
    assert!(project.stored_bytes().contains("MY_SHOP_PASSWORD") && !project.stored_bytes().contains("heron"));
    terminal.types("\r").shows("Saved my-shop.yaml").exits(0);
    assert_eq!(terminal.screen().matches("heron").count(), 2, "only the terminal's own echo");
    assert!(!project.read("my-shop.yaml").contains("heron"));

    project.set("TALLYLINE_SECRET_MY_SHOP_PASSWORD", "blue@heron");
    new(&project, &["TableCheck", "--table", "orders", "--check", "{type: ROW_COUNT, expected: 0}"])
        .exits(0)
        .says("orders passed");
    database.execute(&format!("DROP USER {user}"));
}

#[test]
fn flags_answer_every_question() {
    let project = starter();
    let arguments = "TableCheck --table orders --set checks.1.type=accepted_values --set checks.1.column=status \
        --set checks.1.values=paid --set checks.1.level=WARN --set tags=a,b --set retries=2 --draft --format json --check";
    let arguments: Vec<&str> = arguments.split_whitespace().chain(["{type: NOT_NULL, column: id}"]).collect();
    let made = new(&project, &arguments).exits(0).json();
    assert_eq!([&made["file"], &made["name"], &made["run"]["verdict"]], ["checks/orders-2.yaml", "orders-2", "warned"]);
    let file = project.read("checks/orders-2.yaml");
    for line in
        ["owner: Data-Lead", "tags: [a, b]", "values: [paid]", "retries: 2", "status: DRAFT", "- `id` is never NULL"]
    {
        assert!(file.contains(line), "{line} in {file}");
    }
    for line in [
        "Resource exports --set type=files --set path=data --set access.authors=lead",
        "AggregationComparison --resource shop --table orders --set target.aggregation=COUNT(*) \
         --set reference.table=orders_short --set reference.aggregation=COUNT(*)",
        "Checklist copy --resource shop --table orders --set lists.right.resourceId=shop --set lists.right.table=orders \
         --set lists.keys=id --set lists.compareAll=true",
        "DataCheck one --resource shop --set checks.0.name=c --set checks.0.sql=SELECT(1) --set checks.0.expected=1",
    ] {
        project.tallyline(&format!("new {line}")).exits(0).says("Saved ");
    }
    project.tallyline("validate --live").exits(0).says("8 definitions");
}

#[test]
fn a_script_with_a_wrong_answer_saves_nothing_and_no_file_is_ever_replaced() {
    let project = starter();
    let check = "new TableCheck --table orders --set checks.0.type=NOT_NULL --set checks.0.column";
    for (arguments, code, message) in [
        ("new".to_owned(), 2, "`kind`: this needs an answer"),
        ("new Notifier".to_owned(), 2, "choose one of TableCheck"),
        ("new TableCheck".to_owned(), 2, "`table`: this needs an answer"),
        (
            format!("{check}=id --set checks.0.fliter=id>1"),
            2,
            "`checks.0.fliter`: the other answers leave no such question",
        ),
        ("new TableCheck --table orders --check {} --set checks.0=x".to_owned(), 2, "`checks.0`: it takes a map"),
        (format!("{check}=id --set checks.0.maxValue=3"), 2, "`checks.0.maxValue`"),
        (format!("{check}=id --set filter=1;DELETE"), 2, "1;DELETE"),
        (format!("{check}=id --set name=orders"), 2, "the name `orders` is taken"),
        (format!("{check}=id --set name=../up"), 2, "a name is"),
        (format!("{check}=id --file shop.yaml"), 2, "already there"),
        (format!("{check}=id --file ../up.yaml"), 2, "below the folder"),
        (format!("{check}=id --path absent"), 2, "not a folder"),
        (format!("{check}=absent"), 3, "nothing was saved"),
        ("new Resource db --set type=sqlite --set path=absent.db".to_owned(), 3, "nothing was saved"),
        (
            "new Resource db --set type=postgres --set url=host=db,password=heron".to_owned(),
            2,
            "a password must not be typed",
        ),
    ] {
        project.tallyline(&arguments).exits(code).says(message).hides("heron");
        assert_eq!(added(&project), "", "{arguments}");
    }
    project.write("checks/mine.yaml", "# Precious.\n");
    project.tallyline(&format!("{check}=absent --set name=mine --no-run")).exits(0).says("Saved checks/mine-2.yaml");
    assert_eq!(project.read("checks/mine.yaml"), "# Precious.\n");
    project.tallyline(&format!("{check}=id --file .hidden/a.yaml")).exits(0).says("will not be read");
}
