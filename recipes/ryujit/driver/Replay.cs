// Makes the JIT compile every method of an assembly that needs no type arguments, and calls none.
// Prints the names of the assembly's types.

using System;
using System.IO;
using System.Linq;
using System.Reflection;
using System.Runtime.CompilerServices;

const BindingFlags Declared = BindingFlags.DeclaredOnly | BindingFlags.Instance | BindingFlags.Static
    | BindingFlags.Public | BindingFlags.NonPublic;

int compiled = 0, missed = 0;
foreach (Type type in LoadableTypes(Assembly.LoadFrom(args[0])))
{
    Console.WriteLine(type.FullName);
    var methods = type.GetMethods(Declared).Concat<MethodBase>(type.GetConstructors(Declared));
    foreach (MethodBase method in methods.OrderBy(method => method.MetadataToken))
    {
        try
        {
            if (method.ContainsGenericParameters || method.GetMethodBody() is null) continue;
            // PrepareMethod passes over a virtual method that has no entry point yet.
            method.MethodHandle.GetFunctionPointer();
            RuntimeHelpers.PrepareMethod(method.MethodHandle);
            compiled++;
        }
        catch (Exception error) when (error is FileNotFoundException or TypeLoadException)
        {
            // The method needs an assembly that is not part of this collection.
            missed++;
        }
    }
}
Console.Error.WriteLine($"{compiled} methods prepared, {missed} missed");

static Type[] LoadableTypes(Assembly assembly)
{
    try
    {
        return assembly.GetTypes();
    }
    catch (ReflectionTypeLoadException error)
    {
        return error.Types.OfType<Type>().ToArray();
    }
}
