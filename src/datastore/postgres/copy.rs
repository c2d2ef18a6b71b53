//! PostgreSQL's binary `COPY`. It gives the same values as the text protocol, for far less work on both ends.

use bigdecimal::BigDecimal;
use bigdecimal::num_bigint::BigInt;
use itertools::Itertools;
use jiff::tz::TimeZone;

use super::oid;
use crate::datastore::batch::{BatchBuilder, Packer};
use crate::value::{Moment, Value};

const SIGNATURE: &[u8] = b"PGCOPY\n\xff\r\n\0";
/// PostgreSQL counts from the year 2000.
const DAYS_TO_2000: i64 = 10_957;
const NANOSECONDS_TO_2000: i128 = DAYS_TO_2000 as i128 * 86_400_000_000_000;

const READ_IN_BINARY: &[u32] = &[
    oid::BOOL,
    oid::BYTEA,
    oid::INT2,
    oid::INT4,
    oid::INT8,
    oid::OID,
    oid::FLOAT4,
    oid::FLOAT8,
    oid::NUMERIC,
    oid::TEXT,
    oid::VARCHAR,
    oid::BPCHAR,
    oid::DATE,
    oid::TIMESTAMP,
    oid::TIMESTAMPTZ,
];

/// Reads the messages of one `COPY`, each of which holds one row.
pub struct Decoder {
    types: Vec<u32>,
    zone: TimeZone,
    has_started: bool,
    /// Whether the mark after the last row has come.
    pub has_ended: bool,
    pub rows: BatchBuilder,
}

/// The statement that copies a query whose columns have these types. Any type that is not read in binary comes as text.
pub fn statement(sql: &str, types: &[u32]) -> String {
    let names = (0..types.len()).map(|index| format!("c{index}")).collect_vec();
    let mut columns = names.iter().zip(types).map(|(name, type_id)| match READ_IN_BINARY.contains(type_id) {
        true => name.clone(),
        false if *type_id == oid::MONEY => format!("CAST({name} AS NUMERIC)"),
        // A cast to text need not give what the type prints, and `IS NULL` is true of a record of NULLs.
        false => format!("CASE WHEN pg_catalog.num_nulls({name}) = 0 THEN pg_catalog.concat({name}) END"),
    });
    format!(
        "COPY (SELECT {} FROM ({sql}) AS list ({})) TO STDOUT (FORMAT binary)",
        columns.join(", "),
        names.join(", ")
    )
}

#[inline]
fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    let (first, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(*first)
}

impl Decoder {
    pub fn new(types: Vec<u32>, zone: TimeZone) -> Self {
        Self { types, zone, has_started: false, has_ended: false, rows: BatchBuilder::default() }
    }

    /// The bytes of the next message that belong to no value.
    #[inline]
    pub fn framing(&self) -> usize {
        2 + 4 * self.types.len() + if self.has_started { 0 } else { SIGNATURE.len() + 8 }
    }

    /// Gives `None` if the message is not as the format says.
    pub fn read(&mut self, mut message: &[u8]) -> Option<()> {
        if !std::mem::replace(&mut self.has_started, true) {
            message = message.strip_prefix(SIGNATURE)?.get(4..)?;
            let extension = u32::from_be_bytes(take(&mut message)?);
            message = message.get(extension as usize..)?;
        }
        while !message.is_empty() {
            match i16::from_be_bytes(take(&mut message)?) {
                -1 => self.has_ended = true,
                width if width as usize == self.types.len() => {
                    for (column, type_id) in self.rows.next_row(self.types.len()).iter_mut().zip(&self.types) {
                        match usize::try_from(i32::from_be_bytes(take(&mut message)?)) {
                            Ok(length) => {
                                let field = message.split_off(..length)?;
                                column.push(|out| pack(*type_id, field, &self.zone, out))?;
                            }
                            Err(_) => column.push(Packer::null),
                        }
                    }
                }
                _ => return None,
            }
        }
        Some(())
    }
}

#[inline]
fn pack(type_id: u32, field: &[u8], zone: &TimeZone, out: &mut Packer) -> Option<()> {
    match type_id {
        oid::BOOL => out.value(&Value::Boolean(field == [1])),
        oid::BYTEA => out.bytes(field),
        oid::INT2 => out.decimal(i16::from_be_bytes(field.try_into().ok()?).into(), 0),
        oid::INT4 => out.decimal(i32::from_be_bytes(field.try_into().ok()?).into(), 0),
        oid::INT8 => out.decimal(i64::from_be_bytes(field.try_into().ok()?).into(), 0),
        oid::OID => out.decimal(u32::from_be_bytes(field.try_into().ok()?).into(), 0),
        oid::FLOAT4 => out.value(&Value::from_f32(f32::from_be_bytes(field.try_into().ok()?))),
        oid::FLOAT8 => out.value(&Value::Float(f64::from_be_bytes(field.try_into().ok()?))),
        oid::NUMERIC | oid::MONEY => numeric(field, out)?,
        oid::BPCHAR => out.text(&field[..field.iter().rposition(|byte| *byte != b' ').map_or(0, |last| last + 1)]),
        oid::DATE => match i32::from_be_bytes(field.try_into().ok()?) {
            i32::MAX => out.text(b"infinity"),
            i32::MIN => out.text(b"-infinity"),
            day => out.day(i64::from(day) + DAYS_TO_2000),
        },
        oid::TIMESTAMP | oid::TIMESTAMPTZ => match i64::from_be_bytes(field.try_into().ok()?) {
            i64::MAX => out.text(b"infinity"),
            i64::MIN => out.text(b"-infinity"),
            microseconds => {
                let as_utc = Moment(i128::from(microseconds) * 1_000 + NANOSECONDS_TO_2000);
                let is_local = type_id == oid::TIMESTAMP && *zone != TimeZone::UTC;
                let clock = is_local.then(|| as_utc.clock(&TimeZone::UTC)).flatten();
                out.moment(clock.map_or(as_utc, |clock| Moment::in_zone(clock, zone)));
            }
        },
        _ => out.text(field),
    }
    Some(())
}

/// A count, the weight of the first digit, a sign and a scale, then digits to the base 10,000.
#[inline]
fn numeric(mut field: &[u8], out: &mut Packer) -> Option<()> {
    let mut word = || take(&mut field).map(u16::from_be_bytes);
    let (count, weight, sign, scale) = (word()?, word()? as i16, word()?, word()?);
    let sign = match sign {
        0x0000 => 1,
        0x4000 => -1,
        special => {
            let infinities = [(0xD000, f64::INFINITY), (0xF000, f64::NEG_INFINITY)];
            out.value(&Value::Float(infinities.iter().find(|(mark, _)| *mark == special).map_or(f64::NAN, |it| it.1)));
            return Some(());
        }
    };
    let digits = field.as_chunks().0.iter().map(|digit| u16::from_be_bytes(*digit));
    let own_scale = 4 * (i64::from(count) - 1 - i64::from(weight));
    let short = || {
        let integer = (count <= 4).then(|| digits.clone().fold(0, |sum, digit| sum * 10_000 + i64::from(digit)))?;
        let scaled = match i64::from(scale) - own_scale {
            -3 => integer / 1000,
            -2 => integer / 100,
            -1 => integer / 10,
            more => integer.checked_mul(10_i64.checked_pow(more.try_into().ok()?)?)?,
        };
        Some((scaled * sign, u8::try_from(scale).ok()?))
    };
    match short() {
        Some((integer, scale)) => out.decimal(integer.into(), scale),
        None => {
            let integer = digits.fold(BigInt::ZERO, |sum, digit| sum * 10_000 + digit) * sign;
            out.value(&Value::Number(BigDecimal::new(integer, own_scale).with_scale(scale.into())));
        }
    }
    Some(())
}
