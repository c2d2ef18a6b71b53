//! Puts a session in its Resource's zone, though many servers have no zone tables.

use itertools::Itertools;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use sqlx::{AssertSqlSafe, MySqlConnection, raw_sql};

use crate::datastore::connection::reason;
use crate::definition::Resource;
use crate::sql::Dialect;

/// A zone that has kept one offset since the year 2000 counts as fixed.
const SINCE: Timestamp = Timestamp::constant(946_684_800, 0);
const AHEAD: SignedDuration = SignedDuration::from_hours(24 * 31);

pub struct Zones {
    /// Of DATETIME values.
    pub resource: TimeZone,
    /// Of TIMESTAMP values, which the server converts.
    pub session: TimeZone,
}

impl Zones {
    /// Today's offset can't stand in for a zone that changes its clocks: a filter on a `TIMESTAMP` column would take
    /// the wrong hour's rows, and could pass.
    pub async fn enter(connection: &mut MySqlConnection, resource: &Resource) -> Result<Self, String> {
        let (zone, name, now) = (resource.zone(), resource.spec.timezone.to_string(), Timestamp::now());
        let with_session = |session| Self { resource: zone.clone(), session };
        // The driver starts each session in UTC.
        if *zone == TimeZone::UTC || set(connection, &name).await.is_ok() {
            return Ok(with_session(zone.clone()));
        }
        let changes = zone.following(SINCE).map(|change| change.timestamp());
        let changes = changes.take_while(|change| *change < now + AHEAD).collect_vec();
        if changes.is_empty() {
            let now = now.to_zoned_datetime(zone.clone());
            set(connection, &now.strftime("%:z").to_string()).await?;
            return Ok(with_session(now.offset().to_time_zone()));
        }
        // The zone of the server's own machine needs no tables.
        set(connection, "SYSTEM").await?;
        match agrees(connection, zone, &changes).await? {
            true => Ok(with_session(zone.clone())),
            false => Err(format!(
                "the server does not know the zone {name}, so filters on times would take the wrong rows: load its \
                 zone tables with `mysql_tzinfo_to_sql`, or set `timezone` to a fixed one, such as UTC or Etc/GMT-1"
            )),
        }
    }
}

async fn set(connection: &mut MySqlConnection, zone: &str) -> Result<(), String> {
    let sql = format!("SET SESSION time_zone = {}", Dialect::MySql.text(zone));
    raw_sql(AssertSqlSafe(sql)).execute(connection).await.map(drop).map_err(reason)
}

/// Whether the session's clock shows the time of `zone` on both sides of each change.
async fn agrees(connection: &mut MySqlConnection, zone: &TimeZone, changes: &[Timestamp]) -> Result<bool, String> {
    let shows = |moment: Timestamp| {
        format!("FROM_UNIXTIME({}) = TIMESTAMP '{}'", moment.as_second(), zone.to_datetime(moment).strftime("%F %T"))
    };
    let moments = changes.iter().flat_map(|change| [*change - SignedDuration::from_secs(1), *change]);
    let sql = format!("SELECT 1 FROM DUAL WHERE {}", moments.map(shows).join(" AND "));
    Ok(!raw_sql(AssertSqlSafe(sql)).fetch_all(connection).await.map_err(reason)?.is_empty())
}
