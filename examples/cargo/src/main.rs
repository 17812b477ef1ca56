// With no standard library, it links where there is no Windows SDK.
#![no_std]
#![no_main]
#![windows_subsystem = "console"]

/// Exits with status 42.
#[no_mangle]
extern "C" fn mainCRTStartup() -> i32 {
    42
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}
