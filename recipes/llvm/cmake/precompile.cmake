# Gives the libraries of LLVM and clang precompiled headers, once their own CMake files have
# defined them. Together these take a build without optimisation from hours to well under one.

# As `share_precompiled_header`. The header's inline functions are also compiled once, into the
# first target, and not again in each file that calls them.
function(share_header_and_code header first)
  set(others ${ARGN})
  foreach(target ${ARGN})
    if(NOT TARGET ${target})
      list(REMOVE_ITEM others ${target})
    endif()
  endforeach()
  share_precompiled_header(${header} ${first} ${others})

  set(code ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/pch/code.cpp)
  target_sources(${first} PRIVATE ${code})
  target_compile_options(${first} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-fpch-codegen>)
  set_source_files_properties(${code} TARGET_DIRECTORY ${first}
    PROPERTIES COMPILE_OPTIONS "-Xclang;-building-pch-with-obj")
endfunction()

function(precompile_generator_headers)
  set(records ${LLVM_MAIN_INCLUDE_DIR}/llvm/TableGen/Record.h)
  foreach(target LLVMTableGen obj.LLVMTableGenBasic obj.LLVMTableGenCommon llvm-tblgen clang-tblgen)
    if(TARGET ${target})
      share_precompiled_header(${records} ${target})
    endif()
  endforeach()

  # Every build waits for the generators to parse their tables, so that code is always optimised.
  target_compile_options(LLVMTableGen PRIVATE -O2)
  foreach(name FoldingSet SmallVector StringMap StringRef Twine raw_ostream xxhash)
    set_source_files_properties(${LLVM_MAIN_SRC_DIR}/lib/Support/${name}.cpp
      TARGET_DIRECTORY LLVMSupport PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)
  endforeach()
endfunction()

function(precompile_compiler_headers pch)
  share_header_and_code(${pch}/object.h LLVMObject
    LLVMMC LLVMMCParser LLVMMCDisassembler LLVMBinaryFormat LLVMBitstreamReader LLVMOption
    LLVMRemarks LLVMTextAPI LLVMTextAPIBinaryReader LLVMSymbolize LLVMObjCopy LLVMObjectYAML
    LLVMDebugInfoDWARF LLVMDebugInfoDWARFLowLevel LLVMDebugInfoGSYM LLVMDebugInfoBTF
    LLVMDebugInfoMSF LLVMDebugInfoCodeView LLVMDebugInfoPDB LLVMWindowsDriver)
  share_header_and_code(${pch}/ir.h LLVMCore
    LLVMAsmParser LLVMBitReader LLVMBitWriter LLVMIRReader LLVMIRPrinter LLVMLinker LLVMProfileData
    LLVMCoverage LLVMCGData LLVMSandboxIR LLVMFrontendAtomic LLVMFrontendDriver LLVMFrontendHLSL
    LLVMFrontendOffloading LLVMFrontendOpenMP)
  share_header_and_code(${pch}/passes.h LLVMAnalysis
    LLVMTransformUtils LLVMInstCombine LLVMAggressiveInstCombine LLVMScalarOpts LLVMipo
    LLVMVectorize LLVMInstrumentation LLVMObjCARCOpts LLVMCoroutines LLVMCFGuard LLVMHipStdPar LLVMLTO)
  share_header_and_code(${pch}/codegen.h LLVMCodeGen
    LLVMSelectionDAG LLVMGlobalISel LLVMAsmPrinter LLVMTarget LLVMPasses LLVMSPIRVCodeGen
    LLVMSPIRVAnalysis LLVMDirectXCodeGen LLVMDXILBitWriter)

  share_header_and_code(${pch}/lexer.h obj.clangLex obj.clangBasic obj.clangFormat obj.clangRewrite
    obj.clangToolingCore obj.clangToolingInclusions)
  share_header_and_code(${pch}/driver.h obj.clangDriver)
  share_header_and_code(${pch}/ast.h obj.clangAST obj.clangAnalysis obj.clangAnalysisLifetimeSafety
    obj.clangASTMatchers obj.clangEdit obj.clangExtractAPI obj.clangIndex obj.clangInstallAPI
    obj.clangRewriteFrontend)
  share_header_and_code(${pch}/sema.h obj.clangSema obj.clangParse obj.clangSerialization
    obj.clangFrontend obj.clangFrontendTool)
  share_header_and_code(${pch}/clang-codegen.h obj.clangCodeGen)

  # In these, a name becomes ambiguous once more headers are in sight.
  set_source_files_properties(/in/clang/lib/CodeGen/CGLoopInfo.cpp /in/clang/lib/Frontend/TextDiagnostic.cpp
    TARGET_DIRECTORY obj.clangCodeGen obj.clangFrontend PROPERTIES SKIP_PRECOMPILE_HEADERS ON)

  # The headers include generated tables.
  add_dependencies(LLVMAnalysis analysis_gen)
  add_dependencies(LLVMCodeGen analysis_gen vt_gen)
endfunction()

function(precompile_llvm_headers)
  set(pch ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/pch)
  share_precompiled_header(${pch}/support.h LLVMSupport)
  precompile_generator_headers()
  if(TARGET clang)
    precompile_compiler_headers(${pch})
  endif()
endfunction()

cmake_language(DEFER CALL precompile_llvm_headers)
