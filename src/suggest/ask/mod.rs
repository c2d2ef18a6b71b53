//! What is said to a model, and how its answer is read. Nothing here is given a row.

mod answer;
mod feedback;
mod prompt;
mod schema;

pub use answer::{Answer, read};
pub use feedback::without_data;
pub use prompt::{catalog, instructions, question, repair};
pub use schema::SCHEMA;
