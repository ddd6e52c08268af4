use ExtUtils::MakeMaker;
WriteMakefile(NAME => 'Hello', VERSION => 1, EXE_FILES => ['hello']);
