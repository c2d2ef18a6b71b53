fn main() {
    println!("{:#}", tallyline::definition::schema::generate());
}
