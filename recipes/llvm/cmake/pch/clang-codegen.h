// For clang's generation of IR.
#include "ast.h"
#include "CGCXXABI.h"
#include "CGDebugInfo.h"
#include "CodeGenFunction.h"
#include "TargetInfo.h"
