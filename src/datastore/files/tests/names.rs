use super::{block_on, csv, folder};

#[test]
fn a_table_is_a_name_a_stem_a_glob_or_a_key() {
    let files = folder()
        .file("Orders.csv", "Amount\n1\n")
        .file("paid_01.csv", "id,n\n1,10\n")
        .file("paid_02.csv", "N;ID\n20;2\n")
        .file("paid_02.md5", "checksum")
        .file("2031/03/a.csv", "n\n5\n")
        .with("tables", "{last: {path: 'paid_*.csv', pick: LATEST}}");
    files.gives(&[
        ("SELECT SUM(amount) FROM orders", "1"),
        ("SELECT orders.AMOUNT FROM orders.csv", "1"),
        ("SELECT a.amount + b.amount FROM 'Orders.csv' a, ORDERS B, orders", "2"),
        (r#"SELECT id, n FROM "paid_*""#, "1 10; 2 20"),
        ("SELECT n FROM Last", "20"),
        (r#"SELECT n FROM "2031/03/a" UNION ALL SELECT n FROM "**/a.csv""#, "5; 5"),
        ("WITH orders AS (SELECT amount + 1 AS Amount FROM orders), o AS (SELECT * FROM Orders) SELECT * FROM O", "2"),
        ("SELECT * FROM order", "error: there is no table `order`; did you mean `Orders`?"),
        ("SELECT amont FROM orders", "error: there is no column `amont`; did you mean `Amount`?"),
        (r#"SELECT COUNT(*) FROM "due_*.csv""#, "error: no file matches `due_*.csv`"),
    ]);
    let sql = "SELECT *, amount + 1 AS More FROM orders";
    assert_eq!(block_on(files.datastore().first_rows(sql, &files.limits, 1)).unwrap().columns, ["Amount", "More"]);
    files.file("paid_03.csv", "id,m\n3,30\n").refuses(r#"SELECT id FROM "paid_*""#, &["paid_03.csv", "`m`"]);
}

#[test]
fn the_latest_file_is_never_an_older_one() {
    let latest = |older: &str, newer: &str| {
        let files = folder().file(&format!("{older}.csv"), "n\n1\n").file(&format!("{newer}.csv"), "n\n2\n");
        files.set("path: '**/*.csv', pick: LATEST").all()
    };
    for (older, newer) in [
        ("n_9", "n_10"),
        ("day=9/a", "day=10/a"),
        ("n_2031-9-30", "n_2031-10-1"),
        ("n_999", "n_1000"),
        ("v1.2_2030-12-31", "v1.2_2031-01-01"),
        ("s3_01_20301231", "s3_01_20310101"),
        ("n_2031-07-08-2030", "n_2031-07-09-2015"),
        ("09.07.2031/part_1", "09.07.2031/part_2"),
    ] {
        assert_eq!(latest(older, newer), "2", "{newer}");
    }
    assert!(latest("n_31-12-2030", "n_04-01-2031").contains("`04-01-2031` doesn't start with its year"));
    assert!(latest("n_20310301_093000", "n_20310301_2359").contains("can't tell"));
}

#[test]
fn a_folder_that_is_named_like_a_file_is_read_by_a_glob() {
    let files = folder().file("t.csv/part-0.csv", "n\n1\n").file("t.csv/_SUCCESS", "");
    files.refuses("SELECT n FROM t.csv", &["is a folder", "`t.csv/*`"]);
    assert_eq!(files.ask(r#"SELECT n FROM "t.csv/*""#), "1");
}

#[test]
fn a_name_that_fits_two_things_is_refused() {
    let files = csv("Id,ID\n1,2\n").file("u.csv", "n\n1\n").file("u.tsv", "n\n2\n");
    files.gives(&[
        ("SELECT ID, Id FROM t", "2 1"),
        ("SELECT id FROM t", "error: the column `id` could be `Id` or `ID`: spell it exactly"),
        ("SELECT n FROM u", "error: the table `u` could be `u.csv` or `u.tsv`: spell it exactly"),
    ]);
}

#[cfg(unix)]
#[test]
fn nothing_outside_the_folder_is_read() {
    let mut files = csv("n\n1\n").file("../private.csv", "n\n1\n").with("tables", "{up: {path: ../private.csv}}");
    let top = files.folder.path().to_owned();
    std::os::unix::fs::symlink(top.join("private.csv"), top.join("data/link.csv")).unwrap();
    std::os::unix::fs::symlink(&top, top.join("data/top")).unwrap();
    let absolute = top.join("private.csv").display().to_string();
    for name in
        ["../private.csv", "../absent", "../*.csv", &absolute, "link", "l*.csv", "top/private.csv", "top/*", "up"]
    {
        files.refuses(&format!("SELECT * FROM \"{name}\""), &["outside the resource's folder"]);
    }
    files.access.state_file = Some(top.join("data/t.csv"));
    files.refuses("SELECT * FROM t", &["own state"]);
}

#[test]
fn a_file_that_changed_is_read_anew() {
    let files = csv("n\n11\n");
    let path = files.folder.path().join("data/t.csv");
    let modified = path.metadata().unwrap().modified().unwrap();
    // What is known of a file is kept only once it has been at rest for a while.
    while !super::super::file::DataFile::new(String::new(), path.clone()).unwrap().is_settled() {
        std::thread::sleep(std::time::Duration::from_millis(100));
    }
    assert_eq!(files.ask("SELECT COUNT(*) FROM t"), "1");
    let files = files.file("t.csv", "n\n1\n2");
    std::fs::File::options().write(true).open(path).unwrap().set_modified(modified).unwrap();
    assert_eq!(files.ask("SELECT COUNT(*) FROM t"), "2");
}

#[test]
fn a_file_that_changes_under_a_query_fails_it() {
    let files = csv(format!("n\n{}", "1\n".repeat(500_000)));
    let path = files.folder.path().join("data/t.csv");
    let mut cut = Some(|| std::fs::write(&path, "n\n1\n").unwrap());
    let mut sink = |_: &dyn crate::datastore::Row| {
        cut.take().into_iter().for_each(|cut| cut());
        std::ops::ControlFlow::Continue(())
    };
    let error = block_on(files.datastore().query("SELECT n FROM t", &files.limits, &mut sink)).unwrap_err();
    assert_eq!(error.to_string(), "t.csv changed while it was being read");
}
