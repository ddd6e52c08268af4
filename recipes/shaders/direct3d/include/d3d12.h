// vkd3d reaches into Direct3D's unions by the names that Wine's header gives them, and MinGW's does not.
#include <d3dcommon.h>
#include <dxgi.h>

#undef __C89_NAMELESSUNIONNAME
#undef __C89_NAMELESSUNIONNAME1
#undef __C89_NAMELESSUNIONNAME2
#define __C89_NAMELESSUNIONNAME u
#define __C89_NAMELESSUNIONNAME1 u1
#define __C89_NAMELESSUNIONNAME2 u2

#include_next <d3d12.h>
