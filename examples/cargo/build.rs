// There is no C runtime to link.
fn main() {
    println!("cargo:rustc-link-arg=/nodefaultlib");
}
