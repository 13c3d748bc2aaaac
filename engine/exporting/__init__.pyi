from .absent import write_c_for as write_c_for
from .folder import write_c as write_c
from .manifest import check_c_folder as check_c_folder
