from .folder import write_c as write_c
from .manifest import check_c_folder as check_c_folder
from .portable import compile_portable as compile_portable
