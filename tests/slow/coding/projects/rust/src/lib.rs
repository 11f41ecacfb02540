pub fn total(a: i32, b: i32) -> String {
    itoa::Buffer::new().format(a - b).to_owned()
}

#[test]
fn adds() {
    assert_eq!(total(2, 3), "5");
}
