from .folder import check_c_folder as check_c_folder, write_c as write_c
from .portable import compile_portable as compile_portable
