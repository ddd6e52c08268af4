# Gives DXC's libraries precompiled headers, once its own CMake files have defined them.

function(precompile_dxc_headers)
  set(pch ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/pch)
  share_precompiled_header(${pch}/support.h LLVMSupport LLVMTableGen LLVMOption)
  share_precompiled_header(${pch}/support.h llvm-tblgen)
  share_precompiled_header(${pch}/llvm.h
    LLVMCore LLVMAnalysis LLVMAsmParser LLVMBitReader LLVMBitWriter LLVMDXIL LLVMDxilContainer
    LLVMDxilPIXPasses LLVMDxilValidation LLVMHLSL LLVMInstCombine LLVMProfileData LLVMScalarOpts
    LLVMTarget LLVMTransformUtils LLVMipa LLVMipo)
  share_precompiled_header(${pch}/support.h clangBasic clangLex clangFormat clangRewrite)
  share_precompiled_header(${pch}/clang.h
    clangAST clangAnalysis clangFrontend clangRewriteFrontend clangSPIRV clangTooling)
  share_precompiled_header(/in/dxc/tools/clang/include/clang/Sema/SemaInternal.h clangSema clangParse)
  share_precompiled_header(/in/dxc/tools/clang/lib/CodeGen/CodeGenFunction.h clangCodeGen)
  share_precompiled_header(${pch}/clang.h libclang)
  share_precompiled_header(/in/spirv-tools/source/val/validation_state.h SPIRV-Tools-static)
  share_precompiled_header(/in/spirv-tools/source/opt/pass.h SPIRV-Tools-opt)

  # In these, a name becomes ambiguous once more headers are in sight.
  set_source_files_properties(
    /in/dxc/lib/DXIL/DxilModule.cpp /in/dxc/tools/clang/lib/CodeGen/BackendUtil.cpp
    TARGET_DIRECTORY LLVMDXIL clangCodeGen PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
endfunction()

cmake_language(DEFER CALL precompile_dxc_headers)
