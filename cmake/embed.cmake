# Writes OUTPUT, a C file that holds the text of INPUT as the array tfcl_<name>_cl.
get_filename_component(name "${INPUT}" NAME_WE)
file(READ "${INPUT}" bytes HEX)
string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
file(WRITE "${OUTPUT}" "const char tfcl_${name}_cl[] = {${bytes}0};\n")
