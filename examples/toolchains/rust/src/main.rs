fn main() {
    println!("hello, {}", 6 * 7);
}
