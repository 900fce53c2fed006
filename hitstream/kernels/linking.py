"""Machine code only for the functions that Python calls.

numba optimises every function, and makes machine code of it. Then it links the function into each caller, and does
both again. So a function that only compiled code calls can skip the first time.
"""

from typing import Any

import llvmlite.binding as llvm
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _ForCallers(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True
        whole = self._get_module_for_linking()
        # numba writes to a function's environment, so that alone must be there.
        names = [one.name for one in whole.global_variables if one.name.startswith("_ZN08NumbaEnv")]
        self._final_module = llvm.parse_assembly(
            "\n".join(f'@"{name}" = common global ptr null' for name in names)
        )
        super()._finalize_final_module()


class ForCallers(Compiler):  # type: ignore[misc]
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.state.library = _ForCallers(self.state.targetctx.codegen(), "callee")
        self.state.library.enable_object_caching()
