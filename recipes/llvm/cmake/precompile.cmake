# Gives LLVM's lowest libraries precompiled headers, once its own CMake files have defined them.

function(precompile_llvm_headers)
  set(support ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/pch/support.h)
  set(records ${LLVM_MAIN_INCLUDE_DIR}/llvm/TableGen/Record.h)
  share_precompiled_header(${support} LLVMSupport)
  share_precompiled_header(${records} LLVMTableGen)
  foreach(generator obj.LLVMTableGenBasic obj.LLVMTableGenCommon llvm-tblgen clang-tblgen)
    if(TARGET ${generator})
      share_precompiled_header(${records} ${generator})
    endif()
  endforeach()
endfunction()

cmake_language(DEFER CALL precompile_llvm_headers)
