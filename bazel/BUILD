# The program that the rules run. --@typemerge//:tool=LABEL names another.
label_flag(
    name = "tool",
    build_setting_default = ":from_path.sh",
    visibility = ["//visibility:public"],
)
