//! Stores of other releases.

use super::*;
use crate::store::migrate::MIGRATIONS;

async fn a_store_of_each_earlier_format_is_brought_up_to_date(backend: Backend) {
    let folder = TempDir::new().unwrap();
    for format in 1..MIGRATIONS.len() {
        let location = backend.new_location(&folder);
        let (old, _) = Store::make(&location).await.unwrap();
        old.migrate(&MIGRATIONS[..format]).await.unwrap();
        sqlx::Executor::execute(&mut old.read().await.unwrap(), "UPDATE store SET serial = 7").await.unwrap();
        old.close().await;
        let backup = backend.new_location(&folder);
        Store::copy(&location, &backup).await.unwrap().unwrap();
        for each in [&location, &backup] {
            assert_eq!(Store::find(each).await.unwrap().unwrap().1, format, "a backup migrates nothing");
        }

        let store = Store::open(&location).await.unwrap().unwrap();
        assert_eq!(store.format(&mut store.read().await.unwrap()).await.unwrap(), MIGRATIONS.len());
        assert_eq!(store.serial().await.unwrap(), 7);
    }
}

async fn several_that_start_at_once_make_one_store(backend: Backend) {
    let folder = TempDir::new().unwrap();
    let location = backend.new_location(&folder);
    assert!(Store::open(&location).await.unwrap().is_none());
    for store in futures::future::join_all((0..3).map(|_| Store::create(&location))).await {
        assert_eq!(store.unwrap().serial().await.unwrap(), 0);
    }
}

async fn a_controller_stops_when_a_newer_release_migrates_its_store(backend: Backend) {
    let fixture = Fixture::with(backend, &task("t", "retries: 1")).await;
    fixture.execute("INSERT INTO tallyline_format VALUES (999)").await;
    assert!(matches!(fixture.store.outlook(&fixture.worker).await, Err(StoreError::Newer(999))));
}

on_both_backends!(
    a_store_of_each_earlier_format_is_brought_up_to_date,
    several_that_start_at_once_make_one_store,
    a_controller_stops_when_a_newer_release_migrates_its_store,
);
