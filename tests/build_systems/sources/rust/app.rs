unsafe extern "C" {
    safe fn edition() -> i32;
}

fn main() {
    println!("edition {}", edition());
}
